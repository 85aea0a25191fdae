//! Hearing at once what other processes commit. A notification that is missed is found by looking.

use std::sync::Weak;
use std::time::Duration;

use tokio_postgres::AsyncMessage;

use super::Server;
use crate::ledger::Shared;
use crate::ledger::news::News;

/// A notification holds 8,000 bytes.
const MAX_RUNS: usize = 400;

pub(super) fn encode(tag: &str, news: &News) -> String {
    let runs = news.at_rest.iter().take(MAX_RUNS).map(|run| format!(" {run}"));
    format!("{tag} {}{}", news.queued, runs.collect::<String>())
}

fn decode(tag: &str, payload: &str) -> Option<News> {
    let mut words = payload.split(' ');
    words.next().filter(|sender| *sender != tag)?;
    Some(News {
        timed: false,
        queued: words.next()? == "true",
        at_rest: words.filter_map(|run| run.parse().ok()).collect(),
    })
}

/// Goes on until the ledger is closed.
pub async fn listen(server: Server, shared: Weak<Shared>) {
    let hear = async || {
        let (client, mut driver) = server.connect("stepwell listener").await?;
        let receive = async {
            while let Some(message) = std::future::poll_fn(|context| driver.poll_message(context)).await {
                if let (AsyncMessage::Notification(note), Some(shared)) = (message?, shared.upgrade()) {
                    decode(&server.tag, note.payload())
                        .into_iter()
                        .for_each(|news| shared.signals.raise(news));
                }
            }
            Ok::<_, tokio_postgres::Error>(())
        };
        tokio::try_join!(client.batch_execute("LISTEN stepwell"), receive)
    };
    let closed = async {
        while shared.strong_count() > 0 {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    let keep_hearing = async {
        loop {
            let _connects_again = hear().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = closed => {}
        () = keep_hearing => {}
    }
}
