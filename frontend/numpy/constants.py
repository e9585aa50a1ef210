"""The constants of the Python array API standard."""

import math

from edgewise.frontend.core.array import API_VERSIONS
from edgewise.ir import dtypes

__array_api_version__ = API_VERSIONS[-1]

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None
bool = dtypes.bool_
int8, int16, int32, int64 = dtypes.i8, dtypes.i16, dtypes.i32, dtypes.i64
uint8, uint16, uint32, uint64 = dtypes.u8, dtypes.u16, dtypes.u32, dtypes.u64
float16, bfloat16, float32, float64 = dtypes.f16, dtypes.bf16, dtypes.f32, dtypes.f64
complex64, complex128 = dtypes.c64, dtypes.c128
