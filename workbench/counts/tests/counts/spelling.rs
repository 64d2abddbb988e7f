//! The canonical form of values.

use laas_counts::canonical::{
    ManyTexts, as_it_looks, canonical, could_be_same, folded, glance, unpadded,
};
use rand::prelude::*;
use rand::rngs::ChaCha8Rng;

const UUID: &str = "6ba7b810-9dad-11d1-80b4-00c04fd430c8";

#[test]
fn each_spelling_has_its_one_form() {
    for (form, spellings) in [
        ("7", &["7", " 7 ", "7.0", "7.000", "7.0e0", "\u{feff}7"][..]),
        ("0", &["0.0", "-0.0"]),
        ("-3", &["-3.0"]),
        ("0.00001", &["1e-05", "1.0E-5"]),
        ("10000000", &["1.0E7", "1e+07"]),
        ("true", &["True", "TRUE"]),
        (UUID, &[&UUID.to_uppercase()]),
        (
            "caf\u{e9} au lait",
            &["cafe\u{301}\u{a0}au\r\nlait", "caf\u{e9} \u{200b} au  lait\u{ad}"],
        ),
        ("2027-03-01", &["2027-03-01 00:00:00 UTC", "2027-02-28T19:00:00-05:00"]),
        ("2027-03-01T09:30:00.5", &["2027-03-01 09:30:00.500000+00", "2027-03-01T09:30:00.5Z"]),
        ("", &["\u{200b}", "\u{3000}"]),
    ] {
        spellings.iter().for_each(|spelling| assert_eq!(canonical(spelling), form, "{spelling:?}"));
    }
    for kept in [
        "007",
        "007.0",
        "1.10",
        "1e5",
        "123e456",
        "12e-3",
        "1.2.0",
        "+1",
        "Task",
        "9007199254740993",
    ] {
        assert_eq!(canonical(kept), kept);
    }
}

#[test]
fn names_that_may_be_one_are_folded_or_noticed() {
    assert_eq!(folded("Bob\u{2019}s Task\u{2013}1"), "bob's task-1");
    assert_eq!([folded("007"), folded("00"), folded("07a")], ["7", "0", "07a"]);
    assert!(
        could_be_same("0.70", ".7") && could_be_same("Test", "test") && could_be_same("03", "3")
    );
    assert!(!could_be_same("9007199254740993", "9007199254740992") && !could_be_same("0.7", "0.8"));
}

/// A space in front sends any text past the quick test, so the two ways are compared.
#[test]
fn the_quick_test_never_skips_a_change() {
    let parts = [
        "0",
        "1",
        "27",
        ".",
        "0",
        "e",
        "E",
        "-",
        "+",
        " ",
        "\t",
        "a",
        "True",
        "1.0E7",
        "\u{e9}",
        "\u{200b}",
        ":",
        "2027-03-01",
        "T09:30",
        "Z",
        UUID,
        "6BA7B810-9DAD-11D1-80B4-00C04FD430C8",
    ];
    let rng = &mut ChaCha8Rng::seed_from_u64(1);
    let (mut changed, mut sure) = (0, 0);
    for _ in 0..100_000 {
        let text: String =
            (0..rng.random_range(1..7)).map(|_| *parts.choose(rng).unwrap()).collect();
        let (form, padded) = (canonical(&text), format!(" {text}"));
        assert_eq!(form, canonical(&padded), "{text:?}");
        assert_eq!(glance(text.as_bytes()).is_padded, unpadded(&text) != text, "{text:?}");
        let mut many = ManyTexts::default();
        many.note(text.as_bytes());
        let page = [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
        let is_sure = many.are_canonical(&page);
        assert!(!is_sure || form == text, "{text:?}");
        sure += usize::from(is_sure);
        assert_eq!(folded(&text), folded(&padded), "{text:?}");
        assert_eq!(canonical(&form), form, "{text:?}");
        changed += usize::from(form != as_it_looks(&text));
    }
    assert!(changed > 1000 && sure > 1000, "{changed} {sure}");
}
