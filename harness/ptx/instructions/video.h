#pragma once

#include "integers.h"
