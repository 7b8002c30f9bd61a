use super::*;

#[test]
fn rabbitmq_hashes_verify_and_export_unchanged() {
    let hashes = [
        ("sha256", "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR"),
        (
            "sha512",
            "kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=",
        ),
        ("md5", "kI3GChNpte2FApYFXScl+0dIluk="),
    ];
    for (algorithm, encoded) in hashes {
        let algorithm = format!("rabbit_password_hashing_{algorithm}");
        let hash = PasswordHash::import(encoded, Some(&algorithm)).unwrap();
        assert!(hash.verify(b"test12") && !hash.verify(b"test13") && !hash.is_costly());
        assert_eq!(hash.export(), (encoded.into(), algorithm));
    }
}

#[test]
fn a_new_password_survives_an_export() {
    let (encoded, algorithm) = PasswordHash::new(b"secret").export();
    assert_eq!(algorithm, "rabbit_password_hashing_sha256");
    let hash = PasswordHash::import(&encoded, Some(&algorithm)).unwrap();
    assert!(hash.is_costly() && hash.verify(b"secret") && !hash.verify(b"Secret"));
    assert_ne!(hash, PasswordHash::new(b"secret"));
    assert_eq!(format!("{hash:?}"), "PasswordHash(Argon2id)");
}

#[test]
fn nothing_matches_an_empty_hash() {
    let hash = PasswordHash::import("", None).unwrap();
    assert!(!hash.verify(b""));
    assert_eq!(hash.export().0, "");
}

#[test]
fn a_bad_hash_is_refused_with_its_cause() {
    let reason =
        |hash, algorithm| PasswordHash::import(hash, algorithm).unwrap_err().reason().to_owned();
    assert_eq!(reason("!", None), "password_hash is not base64");
    assert_eq!(reason("YQ==", None), "password_hash has the wrong length for sha256");
    assert_eq!(reason("YQ==", Some("bcrypt")), "unsupported hashing_algorithm 'bcrypt'");
}

#[test]
fn a_verified_password_counts_only_for_its_own_hash() {
    let (mut verified, hash) = (VerifiedPasswords::default(), PasswordHash::guest());
    verified.insert(&hash, b"guest");
    assert!(verified.contains(&hash, b"guest"));
    assert!(!verified.contains(&hash, b"other"));
    assert!(!verified.contains(&PasswordHash::default(), b"guest"));
    (0..20_000_u32).for_each(|number| verified.insert(&hash, &number.to_be_bytes()));
    assert!(!verified.contains(&hash, b"guest"), "the cache is bounded");
}

#[test]
fn permissions_are_unanchored_and_the_empty_one_grants_nothing() {
    let permissions = Permissions::new("", "orders", r"^(?!amq\.).*").unwrap();
    assert!(!permissions.allows(Access::Configure, "orders"));
    assert!(permissions.allows(Access::Write, "eu.orders.new"));
    assert!(!permissions.allows(Access::Write, "order"));
    assert!(permissions.allows(Access::Read, "bestellungen-\u{fc}"));
    assert!(!permissions.allows(Access::Read, "amq.topic"));
    assert!(Pattern::new("^\u{fc}.$").unwrap().is_match(b"\xc3\xbc\xff"));
}

#[test]
fn topic_permissions_take_names_literally() {
    let permissions = TopicPermissions::new("a.b", "v", r"^{vhost}\.{username}$", "^$").unwrap();
    assert!(permissions.allows(Access::Write, b"v.a.b"));
    assert!(!permissions.allows(Access::Write, b"v.axb"));
    assert!(!permissions.allows(Access::Read, b"v.a.b"));
}

#[test]
fn a_pattern_costs_only_so_much() {
    for source in ["(", "((a{1000}){1000}){1000}", &"a".repeat(9_000), &"(".repeat(8_000)] {
        assert!(Pattern::new(source).is_err(), "{source}");
    }
    let exponential = Pattern::new(r"^(a|a(?=a))+\1b").unwrap();
    assert!(!exponential.is_match(&[b'a'; 255]));
}

#[test]
fn a_tag_includes_the_lesser_ones() {
    let roles = ["administrator", "monitoring", "policymaker", "management", "impersonator"];
    let roles_of = |tag: &str| {
        let (password, limits) = Default::default();
        let user = User { name: "u".into(), password, tags: vec![tag.into()], limits };
        roles.map(|role| user.acts_as(&role.into()))
    };
    assert_eq!(roles_of("administrator"), [true, true, true, true, false]);
    assert_eq!(roles_of("monitoring"), [false, true, false, true, false]);
    assert_eq!(roles_of("policymaker"), [false, false, true, true, false]);
    assert_eq!(roles_of("billing"), [false; 5]);
}
