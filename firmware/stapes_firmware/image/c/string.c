/* Copying and filling, under the C names and the Arm EABI's, which the compiler calls unasked. */
#include <stdint.h>
#include <string.h>

/* Keeps the compiler from turning these loops into calls to themselves. */
#define PLAIN __attribute__((no_builtin))
#define ALIAS(name) __attribute__((alias(#name)))

typedef uint32_t __attribute__((aligned(1), may_alias)) any_word_t;

PLAIN void __aeabi_memcpy(void *to, const void *from, size_t bytes) {
    uint8_t *out = to;
    const uint8_t *in = from;
#pragma clang loop unroll_count(4)
    for (; bytes >= 4; bytes -= 4, in += 4, out += 4) *(any_word_t *)out = *(const any_word_t *)in;
#pragma clang loop unroll(disable)
    while (bytes--) *out++ = *in++;
}

PLAIN void __aeabi_memmove(void *to, const void *from, size_t bytes) {
    uint8_t *out = to;
    const uint8_t *in = from;
    if ((uintptr_t)out - (uintptr_t)in >= bytes) {
        __aeabi_memcpy(to, from, bytes);
        return;
    }
#pragma clang loop unroll(disable)
    for (; bytes >= 4; bytes -= 4)
        *(any_word_t *)(out + bytes - 4) = *(const any_word_t *)(in + bytes - 4);
#pragma clang loop unroll(disable)
    while (bytes--) out[bytes] = in[bytes];
}

PLAIN void __aeabi_memset(void *to, size_t bytes, int value) {
    uint8_t *out = to;
#pragma clang loop unroll(disable)
    for (; bytes >= 4; bytes -= 4, out += 4) *(any_word_t *)out = (uint8_t)value * 0x01010101u;
#pragma clang loop unroll(disable)
    while (bytes--) *out++ = (uint8_t)value;
}

PLAIN void __aeabi_memclr(void *to, size_t bytes) { __aeabi_memset(to, bytes, 0); }

ALIAS(__aeabi_memcpy) void __aeabi_memcpy4(void *, const void *, size_t);
ALIAS(__aeabi_memcpy) void __aeabi_memcpy8(void *, const void *, size_t);
ALIAS(__aeabi_memmove) void __aeabi_memmove4(void *, const void *, size_t);
ALIAS(__aeabi_memmove) void __aeabi_memmove8(void *, const void *, size_t);
ALIAS(__aeabi_memset) void __aeabi_memset4(void *, size_t, int);
ALIAS(__aeabi_memset) void __aeabi_memset8(void *, size_t, int);
ALIAS(__aeabi_memclr) void __aeabi_memclr4(void *, size_t);
ALIAS(__aeabi_memclr) void __aeabi_memclr8(void *, size_t);

PLAIN void *memcpy(void *restrict to, const void *restrict from, size_t bytes) {
    __aeabi_memcpy(to, from, bytes);
    return to;
}

PLAIN void *memmove(void *to, const void *from, size_t bytes) {
    __aeabi_memmove(to, from, bytes);
    return to;
}

PLAIN void *memset(void *to, int value, size_t bytes) {
    __aeabi_memset(to, bytes, value);
    return to;
}
