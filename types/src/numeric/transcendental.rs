//! Roots, logarithms and powers.
use super::Numeric;
use crate::Result;
impl Numeric {
    pub fn sqrt(&self) -> Result<Self> {
        todo!()
    }
    /// The root of a finite value that is not negative, rounded to `scale` digits.
    pub fn sqrt_to_scale(&self, _scale: u32) -> Result<Self> {
        todo!()
    }
    pub fn exp(&self) -> Result<Self> {
        todo!()
    }
    pub fn ln(&self) -> Result<Self> {
        todo!()
    }
    /// The logarithm of `self` to `base`.
    pub fn log(&self, _base: &Self) -> Result<Self> {
        todo!()
    }
    pub fn power(&self, _exponent: &Self) -> Result<Self> {
        todo!()
    }
}
