//! The request for a table's storage keys alone.

use lakegate_cache::Meter;
use lakegate_sql::Result;
use reqwest::Method;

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
        let url = format!("{}/credentials", self.url(&server, route));
        let request = self.http.request(Method::GET, url.as_str());
        self.in_time(self.send(self.asking_for_keys(request), meter)).await.map(Some)
    }
}
