//! Keeps other sites from using a visitor's browser against the API.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::error::Refusal;
use super::node::HOST_NAME;

/// Refuses what another site asked for, and tells browsers how to treat the reply.
pub async fn protect(request: Request, next: Next) -> Response {
    // A page that has its own login form does not want the browser's.
    let wants_challenge = !request.headers().contains_key("x-requested-with");
    let mut response = if is_cross_site(request.headers()) {
        let reason = "requests from other sites are refused";
        Refusal::new(StatusCode::FORBIDDEN, "forbidden", reason).into_response()
    } else {
        next.run(request).await
    };
    let challenge = wants_challenge && response.status() == StatusCode::UNAUTHORIZED;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(header::CACHE_CONTROL, "no-store");
    set(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    set(header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'");
    if challenge {
        set(header::WWW_AUTHENTICATE, r#"Basic realm="WarrenMQ", charset="UTF-8""#);
    }
    response
}

/// Browsers send `Sec-Fetch-Site` only to HTTPS and to loopback, and `Origin` whenever they write.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (headers.get("sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => {
            let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            authority
                .zip(headers.get(header::HOST))
                .is_none_or(|((_, it), host)| !host.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
        }
        (None, None) => false,
    }
}

/// Whether a request is the local host's own. Coming from loopback is not enough: so does what a
/// local proxy passes on, and what a page asks whose site has pointed its name at 127.0.0.1.
pub fn is_local(peer: SocketAddr, headers: &HeaderMap) -> bool {
    peer.ip().to_canonical().is_loopback()
        && !["forwarded", "x-forwarded-for", "x-real-ip"].iter().any(|it| headers.contains_key(*it))
        && headers.get(header::HOST).is_none_or(|host| {
            Authority::try_from(host.as_bytes()).is_ok_and(|it| is_beyond_strangers(it.host()))
        })
}

/// Whether public DNS has no say in where the name leads.
fn is_beyond_strangers(host: &str) -> bool {
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || !host.contains('.')
        || host.ends_with(".localhost")
        || host.eq_ignore_ascii_case(&HOST_NAME)
}
