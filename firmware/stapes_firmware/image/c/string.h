/* The image has no C library. These are all that string.c provides. */
#ifndef STAPES_STRING_H
#define STAPES_STRING_H

#include <stddef.h>

void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int value, size_t bytes);

#endif
