//! `lakegate check`: tries what a configuration names, without serving it.
//!
//! Each catalog that answers gives an `inventory` of its tables. Those `tables` are read, and the
//! `names` in options and grants are looked for in it. Every step has a time limit.

mod inventory;
mod names;
mod tables;

use std::time::Duration;

use futures::future::join_all;
use lakegate_catalog::Catalog;
use lakegate_exec::Cluster;
use lakegate_sql::{Result, bail};
use tokio::time::timeout;

use self::inventory::Inventory;
use crate::cli;
use crate::config::Config;
use crate::listen::Exposure;
use crate::realm::Realm;

/// How long a catalog may take to describe itself. One that is down says so sooner.
const CATALOG_TIME: Duration = Duration::from_secs(60);

/// What was found out about one thing.
enum Verdict {
    Ok(String),
    /// It deserves a look, but may be as intended.
    Warning(String),
    Failed(String),
}

/// The name of a thing, and its verdict.
type Finding = (String, Verdict);

/// Prints a line for each catalog and worker, and for each table, option or grant that is amiss.
/// Fails if any line does.
pub(crate) async fn run(config: &Config) -> Result<()> {
    for address in std::iter::once(&config.listen).chain(&config.http_listen) {
        Exposure::of_gateway(config).resolve(address).await?;
    }
    let environment = config.environment().await?;
    let realm = Realm::open(config, &environment)?;
    let tried = realm.catalogs().iter().map(|(name, it)| try_catalog(name, it.as_ref()));
    let (catalogs, inventories): (Vec<_>, Vec<_>) = join_all(tried).await.into_iter().unzip();
    let (catalogs, workers) = (report(&catalogs), report(&try_workers(config).await?));

    let tables = tables::read_all(&inventories, config, &environment).await?;
    let failures = [
        (catalogs, format!("of {} catalogs", inventories.len())),
        (workers, "of the workers".to_owned()),
        (report(&tables), "of the tables".to_owned()),
        (report(&names::of_options(config, &inventories)), "of the options".to_owned()),
        (report(&names::of_grants(&config.users, &inventories)), "of the grants".to_owned()),
    ];
    let failures = failures.iter().filter(|(failed, _)| *failed > 0);
    match itertools::join(failures.map(|(failed, kind)| format!("{failed} {kind}")), " and ") {
        failures if failures.is_empty() => Ok(()),
        failures => bail!(ConfigFileError, "{failures} failed"),
    }
}

async fn try_catalog<'a>(name: &'a str, catalog: &'a dyn Catalog) -> (Finding, Inventory<'a>) {
    let mut inventory = Inventory::unknown(name, catalog);
    let verdict = match timeout(CATALOG_TIME, catalog.check()).await {
        Ok(Ok(found)) => {
            inventory.fill().await;
            Verdict::Ok(found)
        }
        Ok(Err(error)) => Verdict::Failed(cli::describe(&error)),
        Err(_) => Verdict::Failed(format!("it was not listed in {CATALOG_TIME:?}")),
    };
    ((name.to_owned(), verdict), inventory)
}

async fn try_workers(config: &Config) -> Result<Vec<Finding>> {
    let Some(cluster) = config.cluster.clone() else { return Ok(Vec::new()) };
    let workers = Cluster::new(cluster)?.check().await.into_iter().map(|it| {
        let verdict = match &it.status {
            Ok(status) => Verdict::Ok(format!("{}, with {} cores", it.state(), status.cores)),
            Err(cause) => Verdict::Failed(cause.clone()),
        };
        (format!("worker {}", it.address), verdict)
    });
    Ok(workers.collect())
}

/// Prints the findings, and counts those that failed.
fn report(findings: &[Finding]) -> usize {
    for (name, verdict) in findings {
        match verdict {
            Verdict::Ok(found) => println!("ok      {name}: {found}"),
            Verdict::Warning(doubt) => println!("warning {name}: {doubt}"),
            Verdict::Failed(cause) => println!("FAILED  {name}: {cause}"),
        }
    }
    findings.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Failed(_))).count()
}
