//! Narrowing a name's overloads down to one, and giving its polymorphic parameters their types.

use freshet_types::{Category, Error, Result, SqlState, Type};

use super::common::{coerces, common_type};
use super::{Parameter, Resolved, Signature};

pub(super) enum Failure {
    Undefined,
    Ambiguous,
}

/// The position of the best signature. One that takes exactly `guess` wins at once.
pub(super) fn select(
    signatures: &[&Signature],
    arguments: &[Type],
    guess: &[Type],
) -> Result<usize, Failure> {
    let unmodified = |types: &[Type]| types.iter().map(Type::unmodified).collect::<Vec<_>>();
    let exact_matches = |signature: &Signature, types: &[Type]| {
        count(signature, types, |parameter, ty| parameter == ty)
    };
    let guess = unmodified(guess);
    let is_exact = |signature: &&Signature| {
        signature.takes(guess.len()) && exact_matches(signature, &guess) == guess.len()
    };
    if let Some(exact) = signatures.iter().position(is_exact) {
        return Ok(exact);
    }

    let arguments = unmodified(arguments);
    let mut candidates: Vec<(usize, &Signature)> = signatures.iter().copied().enumerate().collect();
    candidates.retain(|(_, signature)| bind(signature, &arguments).is_some());
    keep_best(&mut candidates, |signature| exact_matches(signature, &arguments));
    keep_best(&mut candidates, |signature| {
        count(signature, &arguments, |parameter, ty| {
            parameter == ty || parameter.is_preferred() && parameter.category() == ty.category()
        })
    });
    if candidates.len() > 1 {
        narrow_by_unknowns(&mut candidates, &arguments);
    }
    match candidates[..] {
        [] => Err(Failure::Undefined),
        [(chosen, _)] => Ok(chosen),
        _ => assume_known_type(&candidates, &arguments).ok_or(Failure::Ambiguous),
    }
}

/// How many arguments meet a concrete parameter that `suits` them.
fn count(signature: &Signature, arguments: &[Type], suits: fn(&Type, &Type) -> bool) -> usize {
    let suited = |(position, ty): &(usize, &Type)| {
        concrete(signature, *position).is_some_and(|parameter| suits(parameter, ty))
    };
    arguments.iter().enumerate().filter(suited).count()
}

fn concrete(signature: &Signature, position: usize) -> Option<&Type> {
    match signature.parameter(position) {
        Parameter::Exact(ty) => Some(ty),
        _ => None,
    }
}

fn keep_best(candidates: &mut Vec<(usize, &Signature)>, score: impl Fn(&Signature) -> usize) {
    let best = candidates.iter().map(|(_, signature)| score(signature)).max();
    candidates.retain(|(_, signature)| Some(score(signature)) == best);
}

/// An unknown literal is taken for a string if some candidate wants one there, or else for the
/// category that all of them want; and within that, for the preferred type.
fn narrow_by_unknowns(candidates: &mut Vec<(usize, &Signature)>, arguments: &[Type]) {
    let string = Some(Category::String);
    let mut narrowed = candidates.clone();
    for position in (0..arguments.len()).filter(|&position| arguments[position] == Type::Unknown) {
        let category = |signature: &Signature| concrete(signature, position).map(Type::category);
        let preferred =
            |signature: &Signature| concrete(signature, position).is_some_and(Type::is_preferred);
        let all = || candidates.iter().map(|(_, signature)| *signature);
        let wanted = match all().any(|signature| category(signature) == string) {
            true => string,
            false => category(candidates[0].1),
        };
        if wanted != string && all().any(|signature| category(signature) != wanted) {
            return;
        }
        let has_preferred =
            all().any(|signature| category(signature) == wanted && preferred(signature));
        narrowed.retain(|(_, signature)| {
            category(signature) == wanted && preferred(signature) == has_preferred
        });
    }
    if !narrowed.is_empty() {
        *candidates = narrowed;
    }
}

/// The last resort: if all known arguments have one type, the unknown ones may have it too.
fn assume_known_type(candidates: &[(usize, &Signature)], arguments: &[Type]) -> Option<usize> {
    let mut known = arguments.iter().filter(|ty| **ty != Type::Unknown);
    let first = known.next()?;
    let assumed = known.all(|ty| ty == first).then(|| vec![first.clone(); arguments.len()])?;
    let mut fitting =
        candidates.iter().filter(|(_, signature)| bind(signature, &assumed).is_some());
    let (chosen, _) = fitting.next()?;
    fitting.next().is_none().then_some(*chosen)
}

/// What the two families of polymorphic parameters stand for in one call.
struct Binding {
    element: Option<Type>,
    compatible: Type,
}

/// `None` unless the signature accepts these unmodified types.
fn bind(signature: &Signature, arguments: &[Type]) -> Option<Binding> {
    if !signature.takes(arguments.len()) {
        return None;
    }
    let (mut elements, mut compatibles) = (Vec::new(), Vec::new());
    for (position, ty) in arguments.iter().enumerate() {
        match (signature.parameter(position), ty) {
            (_, Type::Unknown) | (Parameter::Any, _) | (Parameter::Record, Type::Record(_)) => {}
            (Parameter::Exact(parameter), ty) if coerces(ty, parameter) => {}
            (Parameter::Element | Parameter::NonArray | Parameter::Enum, ty) => elements.push(ty),
            (Parameter::Array, Type::Array(element)) => elements.push(element),
            (Parameter::Compatible, ty) => compatibles.push(ty.clone()),
            (Parameter::CompatibleArray, Type::Array(element)) => {
                compatibles.push(Type::clone(element))
            }
            _ => return None,
        }
    }
    let element = elements.first().copied();
    let has = |parameter| signature.parameters.contains(&parameter);
    let consistent = elements.iter().all(|ty| Some(*ty) == element)
        && !(has(Parameter::NonArray) && matches!(element, Some(Type::Array(_))))
        && (!has(Parameter::Enum) || matches!(element, Some(Type::Enum(_))));
    let compatible = common_type("argument", &compatibles).ok()?;
    consistent.then(|| Binding { element: element.cloned(), compatible })
}

/// The argument and result types of the signature that [`select`] chose.
pub(super) fn instantiate<F>(
    function: F,
    signature: &Signature,
    arguments: &[Type],
) -> Result<Resolved<F>> {
    let arguments: Vec<Type> = arguments.iter().map(Type::unmodified).collect();
    let binding = bind(signature, &arguments).expect("a chosen signature accepts its arguments");
    let element = || {
        binding.element.clone().ok_or_else(|| {
            let message = "could not determine polymorphic type because input has type unknown";
            Error::new(SqlState::DATATYPE_MISMATCH, message)
        })
    };
    let array_of = |element| match element {
        Type::Array(_) => Err(Error::unsupported("an array of arrays")),
        element => Ok(Type::array(element)),
    };
    let settle = |parameter: &Parameter, given: &Type| match parameter {
        Parameter::Exact(ty) => Ok(ty.clone()),
        Parameter::Any if *given == Type::Unknown => Ok(Type::Text),
        Parameter::Record if *given == Type::Unknown => Ok(Type::Record([].into())),
        Parameter::Any | Parameter::Record => Ok(given.clone()),
        Parameter::Element | Parameter::NonArray | Parameter::Enum => element(),
        Parameter::Array => array_of(element()?),
        Parameter::Compatible => Ok(binding.compatible.clone()),
        Parameter::CompatibleArray => array_of(binding.compatible.clone()),
    };
    let arguments =
        arguments.iter().enumerate().map(|(at, ty)| settle(signature.parameter(at), ty));
    Ok(Resolved {
        function,
        arguments: arguments.collect::<Result<_>>()?,
        ty: settle(&signature.result, &Type::Unknown)?,
    })
}
