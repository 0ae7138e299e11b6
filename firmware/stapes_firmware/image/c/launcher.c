/* Stays in the first page of flash, and starts the image in whichever page the flasher names.
 *
 * So the first page, from which the chip boots, need not be erased for each image. The flasher
 * writes the page's number to GPREGRET, which outlasts its reset. After power-up that is 0.
 */
#include "registers.h"
#include "runtime.h"

extern uint32_t stack_top[];

static _Noreturn void stay(void) {
    for (;;) __asm__ volatile("");
}

_Noreturn void launch(void) {
    keep_debug_port_open();
    const uint32_t *vectors = (const uint32_t *)(POWER_GPREGRET * PAGE_BYTES);
    if (!vectors) stay();
    SCB_VTOR = (uintptr_t)vectors;
    __asm__ volatile("dsb\n mov sp, %0\n bx %1" ::"r"(vectors[0]), "r"(vectors[1]) : "memory");
    __builtin_unreachable();
}

__attribute__((section(".vectors"), used)) static const struct {
    const void *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {launch, [1 ... 14] = stay}};
