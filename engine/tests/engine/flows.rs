//! Flows, joins and recursion against recomputation, and what a one-row change touches.

use std::collections::BTreeSet;

use freshet_engine::plan::{
    Arrange, Bound, Flow, Intervals, KeyMatch, Lookup, Operator, Recursion, Search, Stage, Time,
};
use freshet_engine::{IndexId, Program, Snapshot, Weight};
use freshet_expr::{Comparison, Expr};
use freshet_types::key::Order;
use freshet_types::{Type, Value};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::harness::{Bag, Harness, Row, Table, arrange, bag, cells, ints};

const INT: Type = Type::Int8;

fn pairs(oid: u32) -> Table {
    Table::new(oid, &[INT, INT])
}

fn column(position: usize) -> Expr {
    Expr::Column(position, INT)
}

fn call(name: &str, left: Expr, right: Expr) -> Expr {
    Expr::call(name, vec![left, right]).unwrap()
}

fn project(input: Flow, columns: Vec<Expr>) -> Flow {
    Flow::Project { input: Box::new(input), columns }
}

fn int(value: &Value) -> Option<i64> {
    if let Value::Int(value) = value { Some(*value) } else { None }
}

/// Both columns of `input`, then both of the match.
fn look_up(input: Flow, index: IndexId, time: Time, key: &[usize], search: Search) -> Flow {
    let key = key.iter().map(|column| KeyMatch { column: *column, ty: INT, null_matches: false });
    let (keep, cells) = (vec![0, 1], cells(&[INT, INT]));
    let lookup = Lookup { index, time, key: key.collect(), search, keep, cells };
    Flow::Lookup { input: Box::new(input), lookup }
}

fn bound(column: usize, inclusive: bool) -> Option<Bound> {
    Some(Bound { column, ty: INT, inclusive })
}

fn both_paths(from_left: Flow, from_right: Flow) -> Stage {
    let from_right = project(from_right, [2, 3, 0, 1].map(column).to_vec());
    arrange(Flow::Union(vec![from_left, from_right]), &[0])
}

/// `a.0 = b.0`.
fn equi_join(a: &Table, b: &Table) -> Program {
    let from_a = look_up(a.changes(), b.id, Time::Before, &[0], Search::All);
    both_paths(from_a, look_up(b.changes(), a.id, Time::After, &[0], Search::All)).into()
}

/// `b.0 BETWEEN a.0 AND a.1`.
fn band_join(a: &Table, b: &Table) -> Program {
    let mut program = Program::default();
    let operator = Operator::Intervals(Intervals { key: vec![], low: 0, high: 1 });
    let intervals = program.add(Stage::new(a.changes(), operator));
    let range = Search::Range { lower: bound(0, true), upper: bound(1, true) };
    let point = Search::Point { column: 0, ty: INT };
    program.add(both_paths(
        look_up(a.changes(), b.id, Time::Before, &[], range),
        look_up(b.changes(), intervals, Time::After, &[], point),
    ));
    program
}

/// The rows of `b`, once for each row of `a` with `a.0 < b.0`.
fn above_threshold(a: &Table, b: &Table) -> Program {
    let above = Search::Range { lower: bound(0, false), upper: None };
    let mut from_a = look_up(a.changes(), b.id, Time::Before, &[], above);
    if let Flow::Lookup { lookup, .. } = &mut from_a {
        lookup.keep.clear();
    }
    let below = Search::Range { lower: None, upper: bound(0, false) };
    let from_b =
        project(look_up(b.changes(), a.id, Time::After, &[], below), vec![column(0), column(1)]);
    arrange(Flow::Union(vec![from_a, from_b]), &[0]).into()
}

/// The nodes reachable along `edges` from the first column of `roots`, within `steps` steps.
fn reachable(roots: &Table, edges: &Table, distinct: bool, steps: i64) -> Program {
    let working = IndexId::fingerprint(b"working");
    let (by_node, by_node_flow) =
        (Flow::Changes { index: working, cells: cells(&[INT, INT]) }, |index| {
            look_up(edges.changes(), index, Time::After, &[0], Search::All)
        });
    let predicate = Expr::compare(Comparison::Lt, column(1), Expr::int8(steps));
    let by_node = arrange(Flow::Filter { input: Box::new(by_node), predicate }, &[0]);
    let index = by_node.fingerprint();
    let nodes = Flow::Changes { index, cells: cells(&[INT, INT]) };
    let deeper = |node, depth| vec![column(node), call("+", column(depth), Expr::int8(1))];
    let input = Flow::Union(vec![
        project(roots.changes(), vec![column(0), Expr::int8(0)]),
        project(look_up(nodes, edges.id, Time::Before, &[0], Search::All), deeper(3, 1)),
        project(by_node_flow(index), deeper(1, 3)),
    ]);
    let body = vec![(index, by_node)];
    Stage::new(input, Operator::Recursion(Recursion { working, body, distinct })).into()
}

fn random_change(random: &mut StdRng, rows: &mut Bag, values: i64) -> Vec<(Row, Weight)> {
    let mut change = Vec::new();
    for _ in 0..random.random_range(0..4) {
        let mut present: Vec<&Row> = rows.keys().collect();
        present.sort_by_key(|row| row.iter().map(int).collect::<Vec<_>>());
        let entry = if random.random_range(0..24) < present.len() {
            (present[random.random_range(0..present.len())].clone(), -1)
        } else {
            let mut value = || match random.random_range(0..12) {
                0 => Value::Null,
                _ => Value::Int(random.random_range(-values / 2..values)),
            };
            (vec![value(), value()], 1)
        };
        *rows = bag(rows.drain().chain([entry.clone()]));
        change.push(entry);
    }
    change
}

/// Maintains the program over random commits, and also fills it anew and reloads it at the end.
fn check(
    values: i64,
    width: usize,
    program: impl Fn(&Table, &Table) -> Program,
    expected: impl Fn(&Bag, &Bag) -> Result<Bag, &'static str>,
) {
    let (a, b) = (pairs(1), pairs(2));
    for seed in 0..12 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut harness = Harness::new(if seed % 4 == 0 { 3 } else { 1 });
        let view = harness.install(program(&a, &b));
        let (mut a_rows, mut b_rows) = (Bag::new(), Bag::new());
        let read = |harness: &Harness| match harness.snapshot.error(view) {
            Some(error) => Err(error.code().as_str().to_owned()),
            None => Ok(harness.read(view, &vec![INT; width])),
        };
        for commit in 0..40 {
            let a_change = random_change(&mut random, &mut a_rows, values);
            let b_change = random_change(&mut random, &mut b_rows, values);
            harness.commit(&[(&a, &a_change), (&b, &b_change)]);
            let expected = expected(&a_rows, &b_rows).map_err(str::to_owned);
            assert_eq!(read(&harness), expected, "seed {seed}, commit {commit}");
            if commit % 10 == 4 {
                harness.snapshot.retain([a.id, b.id]);
                harness.install(program(&a, &b));
            } else if commit % 10 == 9 {
                let saved = std::mem::take::<Snapshot>(&mut harness.snapshot).save();
                harness.snapshot.load(saved).unwrap();
            }
            assert_eq!(read(&harness), expected, "seed {seed}, restored at commit {commit}");
        }
    }
}

fn joined(a: &Bag, b: &Bag, matches: impl Fn(&Row, &Row) -> Option<bool>) -> Vec<(Row, Weight)> {
    let pairs = a.iter().flat_map(|left| b.iter().map(move |right| (left, right)));
    let matching = pairs.filter(|((left, _), (right, _))| matches(left, right) == Some(true));
    matching.map(|((left, l), (right, r))| ([&left[..], right].concat(), l * r)).collect()
}

#[test]
fn an_equi_join_equals_recomputation() {
    check(4, 4, equi_join, |a, b| Ok(bag(joined(a, b, |a, b| Some(int(&a[0])? == int(&b[0])?)))));
}

#[test]
fn a_band_join_equals_recomputation() {
    let within = |a: &Row, b: &Row| Some((int(&a[0])?..=int(&a[1])?).contains(&int(&b[0])?));
    for values in [6, 600] {
        check(values, 4, band_join, |a, b| Ok(bag(joined(a, b, within))));
    }
}

#[test]
fn a_threshold_equals_recomputation() {
    check(8, 2, above_threshold, |a, b| {
        let pairs = joined(a, b, |a, b| Some(int(&a[0])? < int(&b[0])?));
        Ok(bag(pairs.into_iter().map(|(row, weight)| (row[2..].to_vec(), weight))))
    });
}

fn successors(nodes: &Bag, edges: &Bag) -> Bag {
    let steps = joined(nodes, edges, |node, edge| Some(int(&node[0])? == int(&edge[0])?));
    bag(steps.into_iter().map(|(row, weight)| (row[2..].to_vec(), weight)))
}

fn first_columns(rows: &Bag) -> Bag {
    bag(rows.iter().map(|(row, weight)| (row[..1].to_vec(), *weight)))
}

#[test]
fn recursion_over_cycles_equals_recomputation() {
    let program = |roots: &Table, edges: &Table| reachable(roots, edges, true, i64::MAX);
    check(12, 1, program, |roots, edges| {
        let mut nodes = first_columns(roots);
        for _ in 0..20 {
            nodes.extend(successors(&nodes, edges));
            nodes.values_mut().for_each(|weight| *weight = 1);
        }
        Ok(nodes)
    });
}

#[test]
fn recursion_with_duplicates_equals_recomputation() {
    check(
        6,
        1,
        |roots, edges| reachable(roots, edges, false, 3),
        |roots, edges| {
            let rounds =
                std::iter::successors(Some(first_columns(roots)), |n| Some(successors(n, edges)));
            Ok(bag(rounds.take(4).flatten()))
        },
    );
}

#[test]
fn errors_come_and_go_with_their_rows() {
    let program = |a: &Table, _: &Table| {
        arrange(project(a.changes(), vec![call("/", column(0), column(1))]), &[0]).into()
    };
    check(10, 1, program, |a, _| {
        let quotient = |(row, weight): (&Row, &Weight)| match (int(&row[0]), int(&row[1])) {
            (Some(_), Some(0)) => Err("22012"),
            (Some(left), Some(right)) => Ok((ints(&[left / right]), *weight)),
            _ => Ok((vec![Value::Null], *weight)),
        };
        Ok(bag(a.iter().map(quotient).collect::<Result<Vec<_>, _>>()?))
    });
}

#[test]
fn repeats_and_differences_equal_recomputation() {
    let program = |a: &Table, _: &Table| {
        let repeated = Flow::Repeat { input: Box::new(a.changes()), count: column(1) };
        let rows = [repeated, a.changes(), Flow::Negate(Box::new(a.changes()))];
        arrange(Flow::Union(rows.to_vec()), &[1]).into()
    };
    check(4, 2, program, |a, _| {
        Ok(bag(a.iter().map(|(row, w)| (row.clone(), w * int(&row[1]).unwrap_or(0).max(0)))))
    });
}

#[test]
fn a_unique_key_is_an_error_while_it_is_shared() {
    let program = |a: &Table, _: &Table| {
        let unique =
            Arrange { unique: Some("key".to_owned()), ..Arrange::by(vec![(0, Order::ASC)]) };
        Stage::new(a.changes(), Operator::Arrange(unique)).into()
    };
    check(30, 2, program, |a, _| {
        let mut keys = BTreeSet::new();
        let mut keyed = a.iter().filter_map(|(row, weight)| Some((int(&row[0])?, *weight)));
        let is_unique = keyed.all(|(key, weight)| weight == 1 && keys.insert(key));
        if is_unique { Ok(a.clone()) } else { Err("23505") }
    });
}

/// Loads `size` rows into each table, and returns what one more change touches.
fn touched(
    size: i64,
    program: &dyn Fn(&Table, &Table) -> Program,
    load: &dyn Fn(i64) -> [Option<[i64; 2]>; 2],
    change: [&[([i64; 2], Weight)]; 2],
) -> u64 {
    let (a, b, mut harness) = (pairs(1), pairs(2), Harness::new(1));
    let rows = |side: usize| -> Vec<_> {
        (0..size).filter_map(|number| Some((ints(&load(number)[side]?), 1))).collect()
    };
    harness.commit(&[(&a, &rows(0)), (&b, &rows(1))]);
    harness.install(program(&a, &b));
    let [to_a, to_b] = change
        .map(|rows| rows.iter().map(|(row, weight)| (ints(row), *weight)).collect::<Vec<_>>());
    harness.commit(&[(&a, &to_a), (&b, &to_b)])
}

fn assert_independent_of_size(
    program: &dyn Fn(&Table, &Table) -> Program,
    load: &dyn Fn(i64) -> [Option<[i64; 2]>; 2],
    change: [&[([i64; 2], Weight)]; 2],
) {
    let [small, large] = [300, 3000].map(|size| touched(size, program, load, change));
    assert!(0 < large && large <= small && small < 60, "{small} rows touched, then {large}");
}

#[test]
fn an_equi_join_touches_its_matches() {
    let load = |number| [Some([number, 0]); 2];
    assert_independent_of_size(&equi_join, &load, [&[([7, 1], 1)], &[([9, 0], -1)]]);
}

#[test]
fn a_band_join_touches_its_matches() {
    let load = |number| [Some([300 + 4 * number, 302 + 4 * number]), Some([300 + number, 0])];
    assert_independent_of_size(&band_join, &load, [&[([350, 352], 1)], &[([401, 1], 1)]]);
}

#[test]
fn a_moving_threshold_touches_the_rows_that_it_passes() {
    let load = |number| [(number == 0).then_some([10, 0]), Some([number, 0])];
    assert_independent_of_size(&above_threshold, &load, [&[([10, 0], -1), ([13, 0], 1)], &[]]);
}

#[test]
fn recursion_touches_the_derivations_that_change() {
    // A binary tree, with a leaf of its own under the root.
    let load =
        |n: i64| [(n == 0).then_some([0, 0]), Some(if n == 0 { [0, -1] } else { [n / 2, n] })];
    for distinct in [true, false] {
        let program = |roots: &Table, edges: &Table| reachable(roots, edges, distinct, i64::MAX);
        assert_independent_of_size(&program, &load, [&[], &[([0, -1], -1), ([5, -2], 1)]]);
    }
}

#[test]
fn an_update_to_an_ignored_column_writes_nothing() {
    let (table, mut harness) = (pairs(1), Harness::new(1));
    harness.commit(&[(&table, &[(ints(&[1, 1]), 1)])]);
    harness.install(arrange(Flow::Changes { index: table.id, cells: cells(&[INT]) }, &[0]));
    assert_eq!(harness.commit(&[(&table, &[(ints(&[1, 1]), -1), (ints(&[1, 2]), 1)])]), 2);
}

#[test]
fn runs_stay_few_under_many_small_commits() {
    let (table, mut harness) = (pairs(1), Harness::new(1));
    for number in 0..5000 {
        harness.commit(&[(&table, &[(ints(&[number * 7919 % 5003, number]), 1)])]);
        assert!(harness.snapshot.index(table.id).runs().len() <= 16);
    }
    assert_eq!(harness.snapshot.index(table.id).scan().count(), 5000);
}
