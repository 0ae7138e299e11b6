/* What the library and newlib ask of a platform. An image has no console and no heap. */
#include <stdarg.h>
#include <stddef.h>

extern "C" {
void DebugLog(const char *, va_list) {}
int DebugVsnprintf(char *, size_t, const char *, va_list) { return 0; }

/* The fault handler tells the host. */
void abort() { __builtin_trap(); }
void __assert_func(const char *, int, const char *, const char *) { __builtin_trap(); }
void __cxa_pure_virtual() { __builtin_trap(); }

/* libm sets errno, and newlib's own comes with a kilobyte of RAM. */
int *__errno() {
    static int number;
    return &number;
}
}
