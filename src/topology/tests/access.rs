//! Users, vhosts and permissions.

use super::*;
use crate::auth::{Access, Permissions, UserLimit};

fn put_user(name: &str) -> Command {
    Command::PutUser { name: name.into(), password: None, tags: Vec::new() }
}

#[test]
fn permissions_are_checked_and_go_with_their_user() {
    let mut broker = Broker::new();
    let permissions = Permissions::new("^mine", "^$", ".*").unwrap();
    let grant = Command::PutPermissions { vhost: "/".into(), user: "u".into(), permissions };
    assert_eq!(broker.refusal(grant.clone()), "NOT_FOUND - user u not found");
    broker.run([put_user("u"), grant]);
    let check = |access, resource| broker.vhost().check_access("u", access, resource);
    assert_eq!(check(Access::Configure, Resource::Queue("mine.1")), Ok(()));
    assert_eq!(
        check(Access::Write, Resource::Exchange("")).unwrap_err().to_string(),
        "ACCESS_REFUSED - write access to exchange 'amq.default' in vhost '/' refused for user 'u'"
    );
    broker.run([Command::DeleteUser { name: "u".into() }, put_user("u")]);
    assert!(broker.events.contains(&Event::UserRemoved("u".into())));
    assert!(!broker.vhost().admits("u"));
    assert!(broker.vhost().check_access("u", Access::Read, Resource::Queue("q")).is_err());
}

#[test]
fn topic_permissions_bind_one_user_on_one_exchange() {
    let mut broker = Broker::new();
    let (vhost, user) = ("/".to_owned(), "guest".to_owned());
    broker.run([Command::PutTopicPermissions {
        vhost: vhost.clone(),
        user: user.clone(),
        exchange: "amq.topic".into(),
        write: "^{username}".into(),
        read: ".*".into(),
    }]);
    let check = |broker: &Broker, user, key: &[u8]| {
        let exchange = broker.vhost().exchange(b"amq.topic").unwrap();
        broker.vhost().check_topic_access(user, Access::Write, exchange, key)
    };
    assert!(check(&broker, "guest", b"guest.a").is_ok() && check(&broker, "other", b"b").is_ok());
    assert_eq!(
        check(&broker, "guest", b"b").unwrap_err().reason(),
        "write access to topic 'b' in exchange 'amq.topic' in vhost '/' refused for user 'guest'"
    );
    broker.run([Command::DeleteTopicPermissions { vhost, user, exchange: None }]);
    assert!(check(&broker, "guest", b"b").is_ok());
    assert_eq!(broker.events, [Event::AccessChanged, Event::AccessChanged]);
}

#[test]
fn an_updated_user_keeps_its_password_and_limits() {
    let mut broker = Broker::new();
    let limit = UserLimit::MaxChannels;
    broker.run([
        Command::SetUserLimit { user: "guest".into(), limit, value: Some(3) },
        put_user("guest"),
    ]);
    let guest = broker.replica.user("guest").unwrap();
    assert!(guest.password.verify(b"guest") && guest.tags.is_empty());
    assert_eq!(guest.limits.max_channels, Some(3));
}

#[test]
fn a_vhost_takes_its_contents_along_and_leaves_its_id_unused() {
    let mut broker = Broker::new();
    broker.run([queue("q", [])]);
    let (id, address) = (broker.replica.vhost_id("/").unwrap(), broker.queue("q").address);
    let generation = broker.replica.generation();
    broker.run([Command::DeleteVhost { name: "/".into() }]);
    assert_eq!(broker.events[1..], [Event::QueueRemoved(address), Event::VhostRemoved("/".into())]);
    assert_eq!(broker.refusal(queue("q", [])), "NOT_FOUND - vhost / not found");
    broker.run(Topology::initial_commands());
    assert!(broker.replica.vhost_by_id(id).is_none() && broker.vhost().queue(b"q").is_none());
    assert!(broker.replica.generation() > generation);
}
