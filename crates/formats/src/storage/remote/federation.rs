//! Google's `external_account` credentials, as <https://google.aip.dev/auth/4117> describes them.
//!
//! Another provider's token is exchanged for one of Google's, and that perhaps for a service
//! account's.

use std::{
    collections::BTreeMap,
    fs,
    net::IpAddr,
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use object_store::{CredentialProvider, gcp::GcpCredential};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder, Url, header::CONTENT_TYPE, redirect::Policy};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::stores::{may_use_instance, variable};
use crate::{Error, Result};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_LIFETIME_SECONDS: u64 = 3600;

/// Credentials of the type `external_account`, which give tokens for storage.
pub(super) struct Federated {
    account: Account,
    token: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    credential: Arc<GcpCredential>,
    renew_at: Instant,
}

/// The content of the credentials file.
#[derive(Deserialize)]
struct Account {
    audience: String,
    subject_token_type: String,
    token_url: String,
    credential_source: Source,
    service_account_impersonation_url: Option<String>,
    service_account_impersonation: Option<Impersonation>,
    workforce_pool_user_project: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
}

#[derive(Deserialize)]
struct Impersonation {
    token_lifetime_seconds: Option<u64>,
}

/// Where the other provider's token comes from.
#[derive(Deserialize)]
struct Source {
    file: Option<String>,
    url: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    format: Option<Format>,
    executable: Option<Executable>,
    /// `aws1` for AWS, whose "token" is a signed request.
    environment_id: Option<String>,
    #[cfg(feature = "s3")]
    regional_cred_verification_url: Option<String>,
}

#[derive(Deserialize)]
struct Format {
    /// The member that holds the token, if the source gives JSON.
    subject_token_field_name: Option<String>,
}

#[derive(Deserialize)]
struct Executable {
    command: String,
    output_file: Option<String>,
}

impl Federated {
    /// Reads the content of a credentials file. `None` for credentials of another type.
    pub fn parse(json: &[u8]) -> Result<Option<Self>> {
        let json: Value = serde_json::from_slice(json).map_err(Error::refused)?;
        if json["type"] != "external_account" {
            return Ok(None);
        }
        let account: Account = serde_json::from_value(json).map_err(Error::refused)?;
        let source = &account.credential_source;
        // AWS's own credentials come from the usual chain, which heeds the same option.
        let source_url = if source.environment_id.is_none() && source.file.is_none() {
            source.url.as_ref()
        } else {
            None
        };
        let urls = [
            Some(&account.token_url),
            source_url,
            account.service_account_impersonation_url.as_ref(),
        ];
        for url in urls.into_iter().flatten() {
            let url = Url::parse(url).map_err(Error::refused)?;
            if is_metadata_address(&url) && !may_use_instance() {
                let why = "they use this machine's own identity; allow that with \
                           FATWOOD_INSTANCE_CREDENTIALS=true";
                return Err(Error::refused(why));
            }
        }
        Ok(Some(Self {
            account,
            token: Mutex::new(None),
        }))
    }
}

/// Whether `url` is an address at which a cloud hands out a machine's identity.
fn is_metadata_address(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    match address.map(|address| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => {
            address.is_link_local() || address.octets() == [100, 100, 100, 200]
        }
        Ok(IpAddr::V6(address)) => {
            address.is_unicast_link_local()
                || matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, ..])
        }
        Err(_) => matches!(
            host,
            "metadata" | "metadata.google.internal" | "metadata.goog" | "instance-data"
        ),
    }
}

impl Account {
    /// A token for storage, and how long it lasts.
    async fn access_token(&self) -> Result<(String, Duration)> {
        // A redirection could lead to a metadata address.
        let client = Client::builder()
            .timeout(REQUEST_TIMEOUT)
            .redirect(Policy::none())
            .build()
            .map_err(failed)?;
        let subject_token = self.subject_token(&client).await?;
        let exchanged = self.exchange(&client, &subject_token).await?;
        let token = text_member(&exchanged, "access_token")?;
        let Some(url) = &self.service_account_impersonation_url else {
            let seconds = exchanged["expires_in"]
                .as_u64()
                .unwrap_or(DEFAULT_LIFETIME_SECONDS);
            return Ok((token, Duration::from_secs(seconds)));
        };

        // Google's token is exchanged in turn for the service account's.
        let seconds = self
            .service_account_impersonation
            .as_ref()
            .and_then(|impersonation| impersonation.token_lifetime_seconds)
            .unwrap_or(DEFAULT_LIFETIME_SECONDS);
        let body = json!({"scope": [SCOPE], "lifetime": format!("{seconds}s")});
        let request = client
            .post(url)
            .bearer_auth(token)
            .header(CONTENT_TYPE, "application/json");
        let answer = as_json(&send(request.body(body.to_string())).await?)?;
        Ok((
            text_member(&answer, "accessToken")?,
            Duration::from_secs(seconds),
        ))
    }

    /// Exchanges the other provider's token for one of Google's, and returns Google's whole answer.
    async fn exchange(&self, client: &Client, subject_token: &str) -> Result<Value> {
        let options = self
            .workforce_pool_user_project
            .as_ref()
            .map(|name| json!({"userProject": name}).to_string());
        let mut fields = vec![
            (
                "grant_type",
                "urn:ietf:params:oauth:grant-type:token-exchange",
            ),
            (
                "requested_token_type",
                "urn:ietf:params:oauth:token-type:access_token",
            ),
            ("audience", &self.audience),
            ("scope", SCOPE),
            ("subject_token_type", &self.subject_token_type),
            ("subject_token", subject_token),
        ];
        let mut request = client
            .post(&self.token_url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if let Some(id) = &self.client_id {
            request = request.basic_auth(id, self.client_secret.as_ref());
        } else if let Some(options) = &options {
            fields.push(("options", options));
        }
        let fields: Vec<String> = fields
            .iter()
            .map(|(name, value)| format!("{name}={}", encoded(value)))
            .collect();
        as_json(&send(request.body(fields.join("&"))).await?)
    }

    /// Gets the other provider's token from its source.
    async fn subject_token(&self, client: &Client) -> Result<String> {
        let source = &self.credential_source;
        if let Some(environment) = &source.environment_id {
            return self.signed_aws_request(environment).await;
        }
        if let Some(executable) = &source.executable {
            return self.run(executable);
        }

        let text = if let Some(file) = &source.file {
            fs::read_to_string(file).map_err(|cause| Error::from(cause).in_file(file))?
        } else if let Some(url) = &source.url {
            let mut request = client.get(url);
            for (name, value) in &source.headers {
                request = request.header(name, value);
            }
            send(request).await?
        } else {
            return Err(Error::refused(
                "their credential_source is no file, URL, executable or AWS",
            ));
        };
        let member = source
            .format
            .as_ref()
            .and_then(|format| format.subject_token_field_name.as_ref());
        match member {
            Some(name) => text_member(&as_json(&text)?, name),
            None => Ok(text.trim().to_owned()),
        }
    }

    /// Runs the program that prints the other provider's token, if the user allows that.
    fn run(&self, executable: &Executable) -> Result<String> {
        const PERMISSION: &str = "GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES";
        if variable(PERMISSION).as_deref() != Some("1") {
            return Err(Error::refused(format!(
                "they run a program; allow that with {PERMISSION}=1"
            )));
        }

        let mut words = executable.command.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).stdin(Stdio::null());
        command.env("GOOGLE_EXTERNAL_ACCOUNT_AUDIENCE", &self.audience);
        command.env(
            "GOOGLE_EXTERNAL_ACCOUNT_TOKEN_TYPE",
            &self.subject_token_type,
        );
        command.env("GOOGLE_EXTERNAL_ACCOUNT_INTERACTIVE", "0");
        if let Some(file) = &executable.output_file {
            command.env("GOOGLE_EXTERNAL_ACCOUNT_OUTPUT_FILE", file);
        }
        let email = self
            .service_account_impersonation_url
            .as_ref()
            .and_then(|url| url.rsplit('/').next()?.strip_suffix(":generateAccessToken"));
        if let Some(email) = email {
            command.env("GOOGLE_EXTERNAL_ACCOUNT_IMPERSONATED_EMAIL", email);
        }

        let output = command
            .output()
            .map_err(|cause| Error::from(cause).in_file(&executable.command))?;
        let answer = as_json(&String::from_utf8_lossy(&output.stdout))?;
        if !output.status.success() || answer["success"] != true {
            return Err(Error::refused(format!(
                "their program has failed: {}",
                answer["message"]
            )));
        }
        text_member(&answer, "id_token").or_else(|_| text_member(&answer, "saml_response"))
    }

    /// A request to AWS that says who we are, which Google then sends.
    #[cfg(feature = "s3")]
    async fn signed_aws_request(&self, environment: &str) -> Result<String> {
        use object_store::{aws::AwsAuthorizer, client::HttpRequestBody};

        let template = match &self.credential_source.regional_cred_verification_url {
            Some(template) if environment == "aws1" => template,
            _ => {
                let why = format!("their environment {environment} is not supported");
                return Err(Error::refused(why));
            }
        };
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let url = template.replace("{region}", &region);
        let request =
            http::Request::post(&url).header("x-goog-cloud-target-resource", &self.audience);
        let mut request = request
            .body(HttpRequestBody::empty())
            .map_err(Error::refused)?;
        let credentials = super::aws::credentials(&region).await?;
        AwsAuthorizer::new(&credentials, "sts", &region)
            .try_authorize(&mut request, None)
            .map_err(Error::refused)?;

        let header = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            let name = if name == http::header::AUTHORIZATION {
                "Authorization"
            } else {
                name.as_str()
            };
            json!({"key": name, "value": value.to_str().unwrap_or_default()})
        };
        let headers: Vec<Value> = request.headers().iter().map(header).collect();
        let signed = json!({"url": url, "method": "POST", "headers": headers});
        Ok(encoded(&signed.to_string()))
    }

    #[cfg(not(feature = "s3"))]
    async fn signed_aws_request(&self, _: &str) -> Result<String> {
        Err(Error::refused(
            "they come from AWS, and this build lacks the feature s3",
        ))
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Sends `request`, and returns the body of a successful answer.
async fn send(request: RequestBuilder) -> Result<String> {
    let response = request.send().await.map_err(failed)?;
    let status = response.status();
    let text = response.text().await.map_err(failed)?;
    if status.is_success() {
        return Ok(text);
    }
    let answer = as_json(&text).unwrap_or_default();
    let why = answer["error_description"]
        .as_str()
        .or(answer["error"]["message"].as_str())
        .unwrap_or_default();
    Err(Error::refused(format!(
        "the request for a token got {status} {why}"
    )))
}

fn failed(error: reqwest::Error) -> Error {
    Error::refused(format!(
        "the request for a token failed: {}",
        error.without_url()
    ))
}

fn as_json(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|_| Error::refused("the answer with the token is not JSON"))
}

fn text_member(json: &Value, name: &str) -> Result<String> {
    json[name]
        .as_str()
        .map(str::to_owned)
        .ok_or_else(|| Error::refused(format!("the answer has no {name}")))
}

#[async_trait::async_trait]
impl CredentialProvider for Federated {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        let mut current = self.token.lock().await;
        if let Some(token) = &*current
            && Instant::now() < token.renew_at
        {
            return Ok(token.credential.clone());
        }

        let refusal = |error: Error| object_store::Error::Unauthenticated {
            path: String::new(),
            source: error.into(),
        };
        let (bearer, lifetime) = self.account.access_token().await.map_err(refusal)?;
        let credential = Arc::new(GcpCredential { bearer });
        *current = Some(CachedToken {
            credential: credential.clone(),
            renew_at: Instant::now() + lifetime * 3 / 4,
        });
        Ok(credential)
    }
}

/// Shows only the audience, and no secret.
impl std::fmt::Debug for Federated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Federated({})", self.account.audience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metadata_address_is_known_however_it_is_spelled() {
        let is_one =
            |host: &str| is_metadata_address(&Url::parse(&format!("http://{host}/token")).unwrap());
        let spellings = [
            "169.254.169.254",
            "2852039166",
            "[::ffff:169.254.169.254]",
            "[fd00:ec2::254]",
            "METADATA",
        ];
        assert!(spellings.into_iter().all(is_one));
        assert!(
            !["127.0.0.1:5000", "sts.googleapis.com"]
                .into_iter()
                .any(is_one)
        );
    }
}
