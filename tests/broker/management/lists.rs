//! Paging, filtering, sorting and columns.

use serde_json::{Value, json};

use super::{column, start, status};
use crate::support::Message;

#[test]
fn lists_are_paged_filtered_sorted_and_narrowed() {
    let (broker, api) = start();
    let names: Vec<_> = (0..700).map(|number| format!("q{number:03}")).collect();
    let queues: Value = names.iter().map(|name| json!({"name": name})).collect();
    assert_eq!(status(&api, "POST", "/api/definitions/%2F", json!({"queues": queues})), 204);
    broker
        .channel()
        .publish_confirmed(["q650", "q007", "q650"].map(|queue| Message::to(queue, "")));

    let all = api.get("/api/queues/");
    assert_eq!(column(&all, "name"), json!(names));
    assert_eq!([6, 7, 650].map(|index| &all[index]["messages"]), [0, 1, 2]);
    assert_eq!(
        api.get("/api/queues/%2F?page=2&page_size=8&name=Q65&columns=name&columns=messages"),
        json!({
            "items": [{"name": "q658", "messages": 0}, {"name": "q659", "messages": 0}],
            "filtered_count": 10, "item_count": 2, "total_count": 700,
            "page": 2, "page_count": 2, "page_size": 8,
        })
    );
    let first = |query: &str| {
        column(&api.get(&format!("/api/queues?page=1&page_size=2&{query}"))["items"], "name")
    };
    assert_eq!(first("name=99$&use_regex=true"), json!(["q099", "q199"]));
    assert_eq!(first("name=.&use_regex=false"), json!([]));
    assert_eq!(first("sort=name&sort_reverse=true"), json!(["q699", "q698"]));
    assert_eq!(first("sort=message_stats.publish&sort_reverse=true"), json!(["q650", "q007"]));
    assert_eq!(
        api.get("/api/queues?name=q650&columns=message_stats.publish,message_stats.ack,name.odd"),
        json!([{"message_stats": {"publish": 2, "ack": 0}}])
    );
    let costly = "name=(a%7B1000%7D)%7B1000%7D&use_regex=true";
    for query in ["page=0", "page=9", "page=x", "page=1&page_size=501", costly] {
        assert_eq!(
            status(&api, "GET", &format!("/api/queues?{query}"), Value::Null),
            400,
            "{query}"
        );
    }
}
