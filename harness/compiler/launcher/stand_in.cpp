// Linked to a launcher in place of CUDA's runtime. It unpacks the runtime's structs, and leaves the rest to Python.
#include "stand_in/device.h"
#include "stand_in/kernels.h"
#include "stand_in/memory.h"
#include "stand_in/streams.h"
#include "stand_in/textures.h"

static void after_call() {}
static void after_destructors() {}
