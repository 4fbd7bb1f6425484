#pragma once
#include "harness_short_floats.h"

HARNESS_SHORT_FLOAT(__half, __half2, half, half2, 10)
using half = __half;
using half2 = __half2;
