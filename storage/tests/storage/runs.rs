//! Runs against a map of weights.

use std::collections::BTreeMap;
use std::ops::Range;

use freshet_storage::{Entry, KeyHash, Merge, Probe, Run, RunBuilder, Weight};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Owned = ((Vec<u8>, Vec<u8>), Weight);

/// Few distinct bytes, and keys on both sides of eight bytes, so that prefixes tie.
fn key() -> impl Strategy<Value = Vec<u8>> {
    (any::<bool>(), vec(0..2u8, 0..3)).prop_map(|(long, end)| match long {
        true => [vec![0; 7], end].concat(),
        false => end,
    })
}

fn entries() -> impl Strategy<Value = Vec<Owned>> {
    vec(((key(), vec(0..2u8, 0..2)), -2..=2i64), 0..40)
}

fn build(entries: &[Owned]) -> Run {
    let mut builder = RunBuilder::default();
    entries.iter().for_each(|((key, row), weight)| builder.push(key, row, *weight));
    builder.finish()
}

fn sum(entries: &[Owned]) -> Vec<Owned> {
    let mut sum = BTreeMap::new();
    for (entry, weight) in entries {
        *sum.entry(entry.clone()).or_insert(0) += weight;
    }
    sum.into_iter().filter(|(_, weight)| *weight != 0).collect()
}

fn owned<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<Owned> {
    entries.map(|entry| ((entry.key.to_vec(), entry.row.to_vec()), entry.weight)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn merging_adds_weights(parts in vec(entries(), 0..5)) {
        let runs: Vec<Run> = parts.iter().map(|part| build(part)).collect();
        let expected = sum(&parts.concat());
        let merged = Run::merge(&runs);
        prop_assert_eq!(&owned(merged.iter()), &expected);
        prop_assert_eq!(merged.retractions(), expected.iter().filter(|(_, w)| *w < 0).count());

        // The filter of a sum of sums is the union of theirs.
        let (first, second) = runs.split_at(runs.len() / 2);
        let twice = Run::merge([&Run::merge(first), &Run::merge(second)]);
        prop_assert_eq!(twice.bytes(), merged.bytes());
        for entry in merged.iter() {
            prop_assert!([&merged, &twice].iter().all(|run| run.may_contain(entry.key)));
        }

        let reader = Merge::new(runs.iter().map(|run| (run, 0..run.len())));
        prop_assert_eq!(&owned(reader.clone()), &expected);
        let mut backwards = owned(reader.rev());
        backwards.reverse();
        prop_assert_eq!(&backwards, &expected);

        let reread = Run::from_bytes(0, merged.bytes().to_vec()).unwrap();
        prop_assert_eq!(&owned(reread.iter()), &expected);
    }

    /// One run is often far ahead of the others, and is then read without comparisons.
    #[test]
    fn a_merge_is_read_from_both_ends_at_once(
        long in vec(0..200u8, 0..150),
        short in vec(vec((0..200u8, -1..=1i64), 0..6), 0..4),
        turns in vec((any::<bool>(), 1..30usize), 1..20),
    ) {
        let entry = |key: u8, weight| ((vec![key], vec![]), weight);
        let mut parts: Vec<Vec<Owned>> = vec![long.iter().map(|key| entry(*key, 1)).collect()];
        parts.extend(short.iter().map(|part| part.iter().map(|(k, w)| entry(*k, *w)).collect()));
        let runs: Vec<Run> = parts.iter().map(|part| build(part)).collect();
        let mut expected = sum(&parts.concat()).into_iter();
        let mut reader = Merge::new(runs.iter().map(|run| (run, 0..run.len())));
        for (is_back, count) in turns {
            for _ in 0..count {
                let (entry, wanted) = match is_back {
                    true => (reader.next_back(), expected.next_back()),
                    false => (reader.next(), expected.next()),
                };
                prop_assert_eq!(owned(entry.into_iter()).pop(), wanted);
            }
            prop_assert!(reader.parts().iter().all(|(_, range)| !range.is_empty()));
        }
        prop_assert_eq!(owned(reader), Vec::from_iter(expected));
    }

    #[test]
    fn a_few_entries_are_sorted_and_summed(entries in entries(), count in 0..5usize) {
        let entries = &entries[..count.min(entries.len())];
        let (run, expected) = (build(entries), sum(entries));
        prop_assert_eq!(&owned(run.iter()), &expected);
        prop_assert_eq!(run.bytes(), build(&expected).bytes().to_vec());
        prop_assert_eq!(run.retractions(), expected.iter().filter(|(_, w)| *w < 0).count());
        for (at, entry) in run.iter().enumerate() {
            prop_assert_eq!(run.weight(at), entry.weight);
            prop_assert_eq!(run.key(run.seek(entry.key)), entry.key);
        }
    }

    #[test]
    fn replacing_retracts_one_row_and_inserts_another(
        key in key(),
        old in proptest::option::of(vec(0..2u8, 0..5)),
        new in proptest::option::of(vec(0..2u8, 0..5)),
    ) {
        let mut builder = RunBuilder::default();
        builder.replace(&key, old.as_deref(), new.as_deref());
        let halves = [(old, -1), (new, 1)].into_iter();
        let entries: Vec<Owned> =
            halves.filter_map(|(row, weight)| Some(((key.clone(), row?), weight))).collect();
        prop_assert_eq!(owned(builder.finish().iter()), sum(&entries));
    }

    #[test]
    fn seeks_find_the_first_key_not_less(entries in entries(), key in key(), from in 0..40usize) {
        let run = build(&entries);
        let expected = run.iter().filter(|entry| entry.key < key.as_slice()).count();
        let from = from.min(run.len());
        prop_assert_eq!(run.seek(&key), expected);
        prop_assert_eq!(run.seek_from(from, &key), expected.max(from));
    }
}

/// Long enough for a directory of several levels, with keys that tie in their first eight bytes.
#[test]
fn lookups_in_a_long_run_agree_with_a_scan() {
    let key = |number: u32| {
        let bytes = [&(number / 9).to_be_bytes()[..], &[0; 3], &[(number % 3) as u8; 3]].concat();
        bytes[..4 + number as usize % 7].to_vec()
    };
    let entry = |number: u32| ((key(number), vec![number as u8]), i64::from(number % 5) - 2);
    let entries = sum(&(9..40_000).map(entry).collect::<Vec<_>>());
    let run = build(&entries).with_filter();
    assert!(run.iter().enumerate().all(|(at, entry)| run.weight(at) == entry.weight));
    for number in 0..40_100 {
        let wanted = key(number);
        let start = entries.partition_point(|((key, _), _)| *key < wanted);
        let matching = |test: fn(&[u8], &[u8]) -> bool| {
            (start..entries.len())
                .take_while(|at| test(&entries[*at].0.0, &wanted))
                .collect::<Vec<_>>()
        };
        for hint in [0, start.saturating_sub(2), start + 1, run.len()].map(|at| at.min(run.len())) {
            let probe = Probe::new(&wanted);
            let found: Vec<_> = run.find(hint, &probe, KeyHash::of(&wanted)).collect();
            assert_eq!(found, matching(|key, wanted| key == wanted));
            let found: Vec<_> = run.find_prefix(hint, &probe).collect();
            assert_eq!(found, matching(<[u8]>::starts_with));
        }
    }
}

#[test]
fn seeks_find_keys_among_many_that_begin_alike() {
    let key = |number: u32| format!("{}-common-{number:05}", number / 700).into_bytes();
    let entries: Vec<Owned> = (0..2100).step_by(2).map(|at| ((key(at), vec![]), 1)).collect();
    let run = build(&entries);
    for number in 0..2200 {
        assert_eq!(run.seek(&key(number)), number.div_ceil(2).min(1050) as usize, "{number}");
    }
}

#[test]
fn a_filter_keeps_every_key_and_rejects_most_others() {
    let key = |number: u32| number.to_be_bytes().to_vec();
    let entries: Vec<Owned> = (0..10_000).map(|number| ((key(number), vec![]), 1)).collect();
    let run = build(&entries).with_filter();
    let passes = |number: &u32| run.may_contain(&key(*number));
    assert_eq!((0..10_000).filter(passes).count(), 10_000);
    assert!((10_000..20_000).filter(passes).count() < 300);
}

#[test]
fn a_short_sum_has_a_filter_unless_a_long_run_went_into_it() {
    let key = |number: u32| number.to_be_bytes().to_vec();
    let run = |keys: Range<u32>, weight| {
        build(&Vec::from_iter(keys.map(|at| ((key(at), vec![]), weight))))
    };
    let passing =
        |run: &Run, keys: Range<u32>| keys.filter(|number| run.may_contain(&key(*number))).count();
    let short = Run::merge([&Run::merge([&run(0..20, 1), &run(20..30, 1)]), &run(30..40, 1)]);
    assert_eq!(passing(&short, 0..40), 40);
    assert!(passing(&short, 40..1040) < 50);
    let rest = Run::merge([&run(0..2000, 1).with_filter(), &run(40..2000, -1)]);
    assert_eq!((rest.len(), passing(&rest, 0..40)), (40, 40));
}

#[test]
fn a_torn_entry_is_not_a_run() {
    let run = build(&[((vec![1, 2], vec![3]), 1)]);
    assert!(Run::from_bytes(0, run.bytes()[..run.bytes().len() - 1].to_vec()).is_none());
}
