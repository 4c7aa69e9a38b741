//! Programs over encoded rows give the results, bytes and errors of the batch evaluator.

use std::sync::Arc;

use freshet_expr::program::Program;
use freshet_expr::resolve::Parameter;
use freshet_expr::routine::Compiled;
use freshet_expr::routine::{Body, Routine};
use freshet_expr::{Comparison, Context, Expr, Function, Host, HostFunction, Standalone};
use freshet_types::key::{self, Order};
use freshet_types::row::{self, Cell};
use freshet_types::{
    Arena, Batch, CastContext, Datum, EnumType, Error, Field, NumericModifier, TimeZone, Type,
    Value, binary, cast, text,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const NUMERIC: Type = Type::Numeric(None);

/// Each type, with values that are separated by semicolons.
fn samples() -> Vec<(Type, Vec<Value>)> {
    let labels = ["sad", "ok", "glad"].map(String::from).to_vec();
    let mood = EnumType { oid: 20000, array_oid: 20001, name: "mood".into(), labels };
    let words = ";a;A;a ;ab%;_b;\\;é;7;-2.5;true;day;(;2024-02-29;UTC;YYYY-MM;{1,2};[1];abcdefgh";
    let times = "2024-02-29 23:59:59.9996;2024-03-10 02:30;1999-12-31;infinity;-infinity";
    let documents = r#"null;1.0;1.00;"a";true;[];[1, {"a": 2}];{"a": [1], "b": null}"#;
    let types = [
        (Type::Bool, "t;f"),
        (Type::Int2, "0;1;-1;7;32767;-32768"),
        (Type::Int4, "0;1;-1;2;7;-40;2147483647;-2147483648"),
        (Type::Int8, "0;1;-1;7;300;9223372036854775807;-9223372036854775808"),
        (Type::Float4, "0;-0;0.1;-2.5;3e38;1e-38;NaN;Infinity"),
        (Type::Float8, "0;-0;0.1;-2.5;3.5;1e308;1e-308;NaN;-Infinity"),
        (NUMERIC, "0;1.0;1.00;-2.5;999.995;9223372036854775808;1e-260;1e45;NaN;Infinity;-Infinity"),
        (Type::Numeric(Some(NumericModifier { precision: 5, scale: 2 })), "0;-2.5;999.99;NaN"),
        (Type::Text, words),
        (Type::Unknown, words),
        (Type::Name, "a;b"),
        (Type::Varchar(None), "a;a ;abcd"),
        (Type::Varchar(Some(3)), ";a;a ;abc"),
        (Type::Char(None), "a;a  ;b"),
        (Type::Char(Some(3)), ";a;é;abc"),
        (Type::Bytea, "\\x;\\x00;\\x0001;\\xff00;abc"),
        (Type::Date, "2000-01-01;2024-02-29;0001-01-01 BC;5000000-01-01;infinity;-infinity"),
        (Type::Time(None), "00:00;12:30:00.5;24:00"),
        (Type::Time(Some(0)), "00:00;23:59:59"),
        (Type::Timestamp(None), times),
        (Type::Timestamp(Some(2)), times),
        (Type::TimestampTz(None), times),
        (Type::Interval, "0;1 day;24 hours;-1 mon 2 days 0.5 sec;infinity"),
        (Type::Uuid, "00000000-0000-0000-0000-000000000000;a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        (Type::Json, documents),
        (Type::Jsonb, documents),
        (Type::Oid, "0;26;4294967295"),
        (Type::Enum(Arc::new(mood)), "sad;ok;glad"),
        (Type::Vector(None), "[0,0];[1,-2.5];[1,2,3]"),
        (Type::array(Type::Int4), "{};{1};{2,NULL,7};{0,1}"),
        (Type::array(Type::Text), r#"{};{a};{"a b",NULL,"null",""}"#),
        (Type::array(NUMERIC), "{1.0};{1.00};{1e45,NaN}"),
        (Type::array(Type::Float4), "{0.1,-0};{NaN}"),
    ];
    let parsed = types.into_iter().map(|(ty, texts)| {
        let parse = |it| text::parse(it, &ty, &TimeZone::utc()).unwrap();
        let values = texts.split(';').map(parse).chain([Value::Null]).collect();
        (ty, values)
    });
    let record = |int, text: &str| Value::List(vec![int, Value::Text(text.into())]);
    let records = vec![record(Value::Int(1), "a,b"), record(Value::Null, ""), Value::Null];
    parsed.chain([(pair(), records)]).collect()
}

fn pair() -> Type {
    Type::Record([Field::new("n", Type::Int4), Field::new("t", Type::Text)].into())
}

/// Makes expressions, and the row and the parameters that they read.
struct Trial {
    random: StdRng,
    samples: Vec<(Type, Vec<Value>)>,
    columns: Vec<(Value, Type)>,
    parameters: Vec<Value>,
    zone: TimeZone,
    clock: Clock,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let zone = TimeZone::lookup("America/New_York").unwrap();
        let transaction_time = 762_566_399_123_456;
        let random = StdRng::seed_from_u64(seed);
        Self {
            random,
            samples: samples(),
            columns: Vec::new(),
            parameters: Vec::new(),
            zone,
            clock: Clock(transaction_time),
        }
    }

    fn any_type(&mut self) -> Type {
        self.samples.choose(&mut self.random).unwrap().0.clone()
    }

    fn value(&mut self, ty: &Type) -> Value {
        let values = self.samples.iter().find(|(other, _)| other == ty);
        values.map_or(Value::Null, |(_, values)| values.choose(&mut self.random).unwrap().clone())
    }

    fn column(&mut self, value: Value, ty: &Type) -> Expr {
        self.columns.push((value, ty.clone()));
        Expr::Column(self.columns.len() - 1, ty.clone())
    }

    fn leaf(&mut self, ty: &Type) -> Expr {
        let value = self.value(ty);
        match self.random.random_range(0..4) {
            0 => Expr::Literal(value, ty.clone()),
            1 => {
                self.parameters.push(value);
                Expr::Parameter(self.parameters.len() - 1, ty.clone())
            }
            _ => self.column(value, ty),
        }
    }

    fn several(&mut self, least: usize, ty: &Type, depth: u32) -> Vec<Expr> {
        (0..self.random.random_range(least..4)).map(|_| self.tree(ty, depth)).collect()
    }

    fn tree(&mut self, ty: &Type, depth: u32) -> Expr {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        match (self.random.random_range(0..12), ty) {
            (0, _) => Expr::Case {
                branches: (0..2)
                    .map(|_| (self.tree(&Type::Bool, depth), self.tree(ty, depth)))
                    .collect(),
                otherwise: Box::new(self.tree(ty, depth)),
            },
            (1, _) => Expr::Coalesce(self.several(1, ty, depth)),
            (2, _) if self.random.random_bool(0.3) => {
                let message = format!("failure {}", self.random.random::<u8>());
                Expr::Raise { code: "22000".into(), message, ty: ty.clone() }
            }
            (3, Type::Int4) => {
                let divide = vec![Expr::Column(1, Type::Int4), Expr::Column(0, Type::Int4)];
                let routine = Box::new(Routine {
                    name: "quotient".into(),
                    parameters: vec![Type::Int4; 2],
                    ty: Type::Int4,
                    strict: false,
                    body: Body::Sql(Expr::call("/", divide).unwrap()),
                });
                Expr::Apply { routine, arguments: vec![self.tree(ty, depth), self.tree(ty, depth)] }
            }
            (4, Type::Int4) => Expr::Field(Box::new(self.tree(&pair(), depth)), 0),
            (_, Type::Bool) => self.condition(depth),
            (3..8, Type::Record(_)) => {
                let fields = vec![self.tree(&Type::Int4, depth), self.tree(&Type::Text, depth)];
                Expr::Record(fields, ty.clone())
            }
            (3..8, Type::Array(element)) => {
                Expr::Array(self.several(0, element, depth), ty.clone())
            }
            (5..10, Type::Int2 | Type::Int4 | Type::Int8 | Type::Float8 | Type::Numeric(None)) => {
                let operator = ["+", "-", "*", "/"].choose(&mut self.random).unwrap();
                Expr::call(operator, vec![self.tree(ty, depth), self.tree(ty, depth)]).unwrap()
            }
            _ => match self.any_type() {
                from if cast::context(&from, ty).is_some() => {
                    self.tree(&from, depth).cast(ty.clone(), CastContext::Explicit)
                }
                _ => self.leaf(ty),
            },
        }
    }

    fn condition(&mut self, depth: u32) -> Expr {
        use Comparison::*;
        let comparison =
            *[Eq, NotEq, Lt, LtEq, Gt, GtEq, NotDistinct].choose(&mut self.random).unwrap();
        let ty = if self.random.random_bool(0.3) { Type::Int4 } else { self.any_type() };
        match self.random.random_range(0..9) {
            0 => Expr::And(self.several(0, &Type::Bool, depth)),
            1 => Expr::Or(self.several(0, &Type::Bool, depth)),
            2 => Expr::Not(Box::new(self.tree(&Type::Bool, depth))),
            3 => Expr::IsNull(Box::new(self.tree(&ty, depth))),
            4 | 5 => Expr::InList(Box::new(self.tree(&ty, depth)), self.several(0, &ty, depth / 2)),
            6 => Expr::Quantified {
                all: self.random.random(),
                operand: Box::new(self.tree(&Type::Int4, depth)),
                array: Box::new(self.tree(&Type::array(Type::Int4), depth)),
                test: Box::new(Expr::compare(
                    comparison,
                    Expr::Column(0, Type::Int4),
                    Expr::Column(1, Type::Int4),
                )),
            },
            _ => Expr::compare(comparison, self.tree(&ty, depth), self.tree(&ty, depth)),
        }
    }

    /// Compares the evaluators, forgets the row, and tells whether the expression had a value.
    fn check(&mut self, expr: &Expr) -> bool {
        let columns = std::mem::take(&mut self.columns);
        let context = &Context {
            parameters: &self.parameters,
            zone: &self.zone,
            ..Context::new(&self.clock)
        };
        let about = || format!("{expr} over {columns:?} with {:?}", context.parameters);
        let arrays = columns.iter().map(|(value, ty)| value.repeat(ty, 1)).collect();
        let batch = Batch::new(arrays, 1);
        let mut resolved = expr.clone();
        let resolution = resolved.resolve(context);
        let expected = resolution.clone().and_then(|()| resolved.evaluate(&batch, context));
        // A context gives what it would if it were written into the expression.
        let first = |array: &arrow::array::ArrayRef| Value::get(array, 0);
        let direct = expr.evaluate(&batch, context);
        assert_eq!(direct.as_ref().map(first), expected.as_ref().map(first), "{}", about());

        let (arena, encoded) = (Arena::default(), row::encode(&batch.columns, 1));
        let cells = Cell::leading(columns.iter().map(|(_, ty)| ty.clone()));
        let datums = row::read(encoded.get(0), &cells, &arena);
        let (program, ty) = (Program::new([expr]), expr.ty());
        let result = program.run(datums, context, &arena).map(|results| results[0]);
        assert_eq!(
            result.clone().map(|datum| datum.to_value(&ty)),
            expected.clone().map(|array| Value::get(&array, 0)),
            "{}",
            about()
        );
        if ty == Type::Bool && resolution.is_ok() {
            let passes = Program::predicate(expr).passes(datums, context, &arena);
            let expected = resolved.evaluate_predicate(&batch, context).map(|mask| mask.value(0));
            assert_eq!(passes, expected, "{}", about());
        }
        if let (Ok(datum), Ok(array)) = (&result, &expected) {
            let cell = arena.written(|out| row::write(*datum, &ty, out));
            assert_eq!(cell, row::encode(std::slice::from_ref(array), 1).get(0), "{}", about());
            assert_eq!(cell, arena.written(|out| row::write_value(&datum.to_value(&ty), &ty, out)));
            for order in [Order::ASC, Order::DESC] {
                let part = arena.written(|out| key::write(*datum, &ty, order, out));
                assert_eq!(part, key::encode(&[(array, &ty, order)], 1).get(0), "{}", about());
            }
            if !datum.is_null() {
                let notation = context.style.in_zone(context.zone);
                assert_eq!(
                    arena.written(|out| text::write_datum(*datum, &ty, notation, out)),
                    arena.written(|out| text::write(array, 0, &ty, notation, out)),
                );
                assert_eq!(
                    arena.written(|out| binary::write_datum(*datum, &ty, out)),
                    arena.written(|out| binary::write(array, 0, &ty, out)),
                );
            }
        }
        self.parameters.clear();
        expected.is_ok()
    }
}

#[test]
fn random_expressions_agree() {
    let (mut trial, mut values) = (Trial::new(1), 0);
    for round in 0..6000 {
        let ty = if round % 2 == 0 { Type::Bool } else { trial.any_type() };
        let expr = trial.tree(&ty, 1 + round / 2 % 4);
        values += usize::from(trial.check(&expr));
    }
    assert!((3000..5900).contains(&values), "{values} had a value");
}

#[test]
fn every_cast_of_every_sample_agrees() {
    let mut trial = Trial::new(2);
    for (from, values) in samples() {
        for (to, _) in samples().into_iter().filter(|(to, _)| *to != Type::Unknown) {
            let Some(weakest) = cast::context(&from, &to) else { continue };
            let contexts = [CastContext::Comparison, weakest, CastContext::Explicit];
            for (value, context) in values.iter().flat_map(|it| contexts.map(|c| (it, c))) {
                let expr = trial.column(value.clone(), &from).cast(to.clone(), context);
                trial.check(&expr);
            }
        }
    }
}

#[test]
fn every_function_agrees() {
    let (mut trial, mut values) = (Trial::new(3), 0);
    let mut functions: Vec<_> = Function::all().collect();
    functions.sort_by_key(|function| format!("{function:?}"));
    // The binder gives windows of time a positive literal for a length.
    let is_window = |name| matches!(name, "freshet_floor_time" | "freshet_shift_time");
    functions.retain(|it| !it.is_volatile() && !is_window(it.name()));
    for function in &functions {
        for _ in 0..24 {
            let common = trial.any_type();
            let signature = function.signature();
            let repeated = signature.parameters.last().filter(|_| signature.variadic);
            let mut arguments = Vec::new();
            for parameter in signature.parameters.iter().chain(repeated) {
                let ty = match parameter {
                    Parameter::Exact(ty) => ty.clone(),
                    Parameter::Any => trial.any_type(),
                    Parameter::Record => pair(),
                    Parameter::Array | Parameter::CompatibleArray if common.element().is_none() => {
                        Type::array(common.clone())
                    }
                    _ => common.clone(),
                };
                arguments.push(trial.leaf(&ty));
            }
            if let Ok(call) = Expr::call(function.name(), arguments) {
                values += usize::from(trial.check(&call));
            }
        }
    }
    assert!(values > 8 * functions.len(), "{values} had a value");
}

#[test]
fn common_expressions_need_no_batch() {
    let column = |ty: Type| Expr::Column(0, ty);
    let call = |name, arguments: &[Expr]| Expr::call(name, arguments.to_vec()).unwrap();
    let parameter = Expr::Parameter(0, Type::Unknown).cast(Type::Int8, CastContext::Implicit);
    let exprs = [
        call("+", &[column(Type::Int4), parameter]),
        call("*", &[column(NUMERIC), column(Type::Int2)]),
        call("/", &[column(Type::Float4), column(Type::Float8)]),
        call("-", &[call("current_date", &[]), column(Type::Interval)]),
        call("current_timestamp", &[]).cast(Type::Timestamp(None), CastContext::Assignment),
        call("~~", &[call("||", &[column(Type::Text), column(Type::Text)]), column(Type::Text)]),
        call("greatest", &[column(Type::Date), column(Type::Date)]),
        call("upper", &[column(Type::Char(Some(3)))]),
    ];
    assert_eq!(Program::new(&exprs).batched_parts(), 0);
    assert_eq!(Program::new([&call("current_user", &[])]).batched_parts(), 1);
}

#[test]
fn short_rows_are_read_and_spliced_as_whole_ones() {
    let mut trial = Trial::new(4);
    for _ in 0..500 {
        let (arena, mut cells, mut old, mut new) = (Arena::default(), vec![], vec![], vec![]);
        for position in 0..trial.random.random_range(1..6) {
            let ty = trial.any_type();
            let missing = trial.value(&ty);
            for row in [&mut old, &mut new] {
                let is_missing = trial.random.random();
                row.push(if is_missing { missing.clone() } else { trial.value(&ty) });
            }
            cells.push(Cell { position, ty, missing });
        }
        let missing: Vec<_> = cells.iter().map(Cell::missing_bytes).collect();
        let stored = |values: &[Value]| {
            let columns = values.iter().zip(&cells).map(|(value, cell)| value.repeat(&cell.ty, 1));
            row::trimmed(row::encode(&columns.collect::<Vec<_>>(), 1).get(0), &missing).to_vec()
        };
        let (bytes, mut expected) = (stored(&old), old.clone());
        let mut some = cells.clone();
        some.retain(|_| trial.random.random());
        for (datum, cell) in row::read(&bytes, &some, &arena).iter().zip(&some) {
            assert_eq!(datum.to_value(&cell.ty), old[cell.position]);
            expected[cell.position] = new[cell.position].clone();
        }
        let assigned = some.iter().map(|Cell { position, ty, .. }| {
            (*position, Datum::from_value(&new[*position], ty, &arena), ty)
        });
        let spliced = arena.written(|out| row::splice(&bytes, &missing, assigned, out));
        assert_eq!(spliced, stored(&expected));
    }
}

/// A session that has only the time of its transaction.
struct Clock(i64);

impl Host for Clock {
    fn is_session(&self) -> bool {
        true
    }

    fn call(&self, function: HostFunction, _: &[Value]) -> Result<Value, Error> {
        match function {
            HostFunction::TransactionTime => Ok(Value::Int(self.0)),
            _ => Err(Error::unsupported(format!("{function:?}"))),
        }
    }

    fn compile(&self, plan: &str) -> Result<Compiled, Error> {
        Standalone(None).compile(plan)
    }
}
