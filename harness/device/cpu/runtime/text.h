// printf and assert.
#pragma once

#include <string>

#include "regions.h"

static std::string string_at(Fiber& me, Site site, u64 address) {
    std::string text;
    while (char next = *ptx_locate(&me, site, GENERIC | 1, address + text.size())) text += next;
    return text;
}

template <class T> static T take_argument(Fiber& me, Site site, u64& arguments) {
    arguments = (arguments + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    return *(T*)ptx_locate(&me, site, GENERIC | sizeof(T), arguments - sizeof(T));
}

int ptx_print(Thread* thread, Site site, u64 format, u64 arguments) {
    Fiber& me = fiber(thread);
    std::string text = string_at(me, site, format);
    int count = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        size_t end = text[at] == '%' ? text.find_first_not_of("-+ #0123456789.hlz", at + 1) : std::string::npos;
        if (end == std::string::npos) {
            putchar(text[at]);
            continue;
        }
        std::string field = text.substr(at, end + 1 - at);
        char kind = text[at = end];
        if (strchr("eEfFgGaA", kind)) printf(field.c_str(), take_argument<f64>(me, site, arguments));
        else if (kind == 's') printf("%s", string_at(me, site, take_argument<u64>(me, site, arguments)).c_str());
        else if (!strchr("cdiouxXp", kind)) fputs(kind == '%' ? "%" : field.c_str(), stdout), --count;
        else if (kind == 'p' || field.find_first_of("lz") != std::string::npos) printf(field.c_str(), take_argument<u64>(me, site, arguments));
        else printf(field.c_str(), take_argument<u32>(me, site, arguments));
        ++count;
    }
    fflush(stdout);
    return count;
}

void ptx_assertion_failed(Thread* thread, Site site, u64 message) {
    fail(fiber(thread), site, ASSERTION, string_at(fiber(thread), site, message).c_str());
}
