//! Telling people that a run needs them, at least once, signed as Standard Webhooks says.

use std::convert::Infallible;
use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Uri, header};
use serde_json::{Value, json};
use stepwell::{Attention, Code, Digest, Error, Result, Stepwell, Webhook};

use crate::doors::client::{self, Http, causes};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

pub struct Notifier {
    stepwell: Stepwell,
    http: Http,
    url: Uri,
    key: Option<hmac::Key>,
    console: Option<String>,
}

impl Notifier {
    pub fn new(stepwell: &Stepwell) -> Result<Option<Self>> {
        let Some(Webhook { url, secret, console }) = stepwell.server_config().webhook.clone() else {
            return Ok(None);
        };
        let refuse =
            |message: &str| Error::new(Code::ConfigInvalid, format!("config.toml: server.webhook.{message}"));
        let url = url.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or_else(|| refuse("url is not an HTTP URL"))?;
        let key = secret.map(|secret| {
            secret
                .strip_prefix("whsec_")
                .map_or_else(|| Ok(secret.clone().into_bytes()), |rest| BASE64_STANDARD.decode(rest))
        });
        let key = key.transpose().map_err(|_| refuse("secret is not base64 after `whsec_`"))?;
        let key = key.map(|key| hmac::Key::new(hmac::HMAC_SHA256, &key));
        Ok(Some(Self {
            stepwell: stepwell.clone(),
            http: client::http(stepwell.home_path())?,
            url,
            key,
            console,
        }))
    }

    pub async fn run(&self) -> Infallible {
        loop {
            let notices = self
                .stepwell
                .notices()
                .await
                .inspect_err(|error| tracing::error!("cannot look for notices: {error}"));
            let deliveries = notices.unwrap_or_default().into_iter().map(async |(notice, attention)| {
                let sent = if attention.waiting_on.is_empty() { Ok(()) } else { self.send(&attention).await };
                match sent {
                    Ok(()) => drop(self.stepwell.delivered(notice).await),
                    Err(cause) => {
                        tracing::warn!(run = attention.run.id, "the webhook will be tried again: {cause}")
                    }
                }
            });
            if futures::future::join_all(deliveries).await.is_empty() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    /// It names what waits. Inputs and requests may be confidential, and stay behind a token.
    fn message(&self, Attention { run, waiting_on, .. }: &Attention) -> Value {
        let link = self.console.as_ref().map(|console| {
            let namespace =
                percent_encoding::utf8_percent_encode(&run.namespace, percent_encoding::NON_ALPHANUMERIC);
            format!("{}/#/runs/{}?namespace={namespace}", console.trim_end_matches('/'), run.id)
        });
        // A chat shows `text` as markup, so a plan's name keeps only what means nothing there.
        let plan = run.plan.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), " ");
        let text = format!(
            "Run {} of {plan}, in {}, needs a person. {}",
            run.id,
            run.namespace,
            link.as_deref().unwrap_or_default()
        );
        let waits = waiting_on
            .iter()
            .take(100)
            .map(|wait| json!({ "id": wait.id, "kind": wait.kind, "step": wait.step }));
        let about =
            json!({ "id": run.id, "namespace": run.namespace, "plan": run.plan, "status": run.status });
        json!({ "type": "run.needs-person", "text": text.trim_end(), "url": link, "run": about, "waiting_on": Value::from_iter(waits) })
    }

    async fn send(&self, attention: &Attention) -> Result<(), String> {
        let message = self.message(attention);
        let id = Digest::of(
            json!([attention.run.id, attention.run.updated_at, message["waiting_on"]]).to_string(),
        )
        .hex();
        let (id, time, body) =
            (format!("msg_{id:.32}"), jiff::Timestamp::now().as_second(), message.to_string());
        let mut request = Request::post(&self.url).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.key {
            let signature = BASE64_STANDARD.encode(hmac::sign(key, format!("{id}.{time}.{body}").as_bytes()));
            request = request.header("webhook-signature", format!("v1,{signature}"));
        }
        let request =
            request.header("webhook-id", id).header("webhook-timestamp", time).body(client::body(body));
        let answer = tokio::time::timeout(
            ANSWER_WITHIN,
            self.http.request(request.map_err(|cause| cause.to_string())?),
        );
        match answer.await.map_err(|_| "no answer came in time")?.map_err(|cause| causes(&cause))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("it answered {status}")),
        }
    }
}
