//! The dashboard: static files, embedded as they are written, that use the public API alone.
//!
//! They hold no data and so need no login. The policy lets a page run only these scripts, talk
//! only to this broker, and never turn a string into markup.

use axum::Router;
use axum::http::HeaderName;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use axum::routing::get;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_FRAME_OPTIONS, "DENY"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    // Scripts from before and after an upgrade must not meet in one page.
    (CACHE_CONTROL, "no-cache"),
];

macro_rules! scripts {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/dashboard/", $name), "text/javascript; charset=utf-8", include_str!($name))),*]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let documents = [
        ("/", "text/html; charset=utf-8", include_str!("index.html")),
        ("/dashboard/style.css", "text/css; charset=utf-8", include_str!("style.css")),
        ("/dashboard/icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ];
    let scripts = scripts![
        "api.js",
        "app.js",
        "charts.js",
        "dialog.js",
        "dom.js",
        "format.js",
        "frame.js",
        "listing.js",
        "place.js",
        "rates.js",
        "widgets.js",
        "pages/bindings.js",
        "pages/connections.js",
        "pages/cores.js",
        "pages/exchanges.js",
        "pages/latency.js",
        "pages/messages.js",
        "pages/overview.js",
        "pages/queues.js",
        "pages/users.js",
    ];
    documents.into_iter().chain(scripts).fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get((HEADERS, [(CONTENT_TYPE, kind)], text)))
    })
}
