#pragma once

#include "../machine.h"

// Only the first `present` bytes are read, and the others become zeros. With none, the source may be anywhere.
__attribute__((noinline)) static void copy_async(Thread* thread, Site site, u64 destination, u64 source, u32 size, u32 present) {
    if (present > size) ptx_fail(thread, site, CRASH, "gives cp.async a source size above the size of the copy");
    char bytes[16] = {};
    if (present) __builtin_memcpy(bytes, ptx_begin_read(thread, site, GLOBAL | size, source, present, COPIES), present);
    ptx_begin_write(thread, site, SHARED | size, destination, size, COPIES, bytes);
}
