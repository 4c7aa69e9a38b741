//! Distances between vectors.
//!
//! Sums run in a fixed number of lanes, which the compiler turns into SIMD. The order of additions
//! is the same on every processor, so a view can retract on one machine what it added on another.

use serde::{Deserialize, Serialize};

use super::check_alike;
use crate::Result;

const LANES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Metric {
    Euclidean,
    Cosine,
    /// Negated, so that less is nearer.
    InnerProduct,
    Taxicab,
}

impl Metric {
    /// Each with its operator, and the operator class that an index names it by.
    pub const ALL: [(Self, &str, &str); 4] = [
        (Self::Euclidean, "<->", "vector_l2_ops"),
        (Self::Cosine, "<=>", "vector_cosine_ops"),
        (Self::InnerProduct, "<#>", "vector_ip_ops"),
        (Self::Taxicab, "<+>", "vector_l1_ops"),
    ];

    pub fn operator(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub fn class(self) -> &'static str {
        Self::ALL[self as usize].2
    }

    pub fn distance(self, left: &[u8], right: &[u8]) -> Result<f64> {
        check_alike(left, right)?;
        Ok(match self {
            Self::Euclidean => f64::from(self.proxy(left, right)).sqrt(),
            Self::InnerProduct | Self::Taxicab => self.proxy(left, right).into(),
            Self::Cosine => {
                let squares = f64::from(dot(left, left)) * f64::from(dot(right, right));
                1.0 - (f64::from(dot(left, right)) / squares.sqrt()).clamp(-1.0, 1.0)
            }
        })
    }

    /// Orders vectors of one length as the distance does, and costs less. For the cosine, divide it
    /// by the norms.
    #[inline]
    pub fn proxy(self, left: &[u8], right: &[u8]) -> f32 {
        match self {
            Self::Euclidean => sum(left, right, |a, b| (a - b) * (a - b)),
            Self::Cosine | Self::InnerProduct => -dot(left, right),
            Self::Taxicab => sum(left, right, |a, b| (a - b).abs()),
        }
    }
}

pub fn dot(left: &[u8], right: &[u8]) -> f32 {
    sum(left, right, |a, b| a * b)
}

#[inline(always)]
fn sum(left: &[u8], right: &[u8], term: impl Fn(f32, f32) -> f32) -> f32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide(left: &[u8], right: &[u8], term: impl Fn(f32, f32) -> f32) -> f32 {
            sum_in_lanes(left, right, term)
        }
        // SAFETY: the processor has the feature that the function is compiled for.
        return unsafe { wide(left, right, term) };
    }
    sum_in_lanes(left, right, term)
}

#[inline(always)]
fn sum_in_lanes(left: &[u8], right: &[u8], term: impl Fn(f32, f32) -> f32) -> f32 {
    let [(left, left_rest), (right, right_rest)] =
        [left, right].map(|vector| vector.as_chunks::<4>().0.as_chunks::<LANES>());
    let term = |a: &[u8; 4], b: &[u8; 4]| term(f32::from_le_bytes(*a), f32::from_le_bytes(*b));
    let mut lanes = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..LANES {
            lanes[lane] += term(&left[lane], &right[lane]);
        }
    }
    for width in [16, 8, 4, 2, 1] {
        for lane in 0..width {
            lanes[lane] += lanes[lane + width];
        }
    }
    left_rest.iter().zip(right_rest).fold(lanes[0], |sum, (a, b)| sum + term(a, b))
}
