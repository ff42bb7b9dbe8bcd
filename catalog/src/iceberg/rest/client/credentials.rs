//! The request for a table's storage keys alone.

use lakegate_cache::Meter;
use lakegate_sql::Result;

use super::{Answer, Client, Route};

impl Client {
    /// Asks for a table's keys, if the catalog lists the endpoint for that.
    pub(in crate::iceberg::rest) async fn credentials(
        &self,
        namespace: &[String],
        table: &str,
    ) -> Result<Option<Answer>> {
        let (route, meter) = (Route::Table(namespace, table), &Meter::default());
        let server = self.server(meter).await?;
        if !server.endpoints.contains(&format!("{}/credentials", route.endpoint())) {
            return Ok(None);
        }
        let request = self.http.get(format!("{}/credentials", self.url(&server, route)));
        self.in_time(self.send(self.asking_for_keys(request), meter)).await.map(Some)
    }
}
