/* From reset to a running chip, and what happens after a fault. */
#include <string.h>

#include "registers.h"
#include "runtime.h"

#define STACK_PAINT 0x5AC3A53Cu
#define CPACR_FPU_FULL_ACCESS (0xFu << 20)
#define MOST_POLLS 1000000 /* tens of milliseconds at the least; the crystal needs under two */
#define STACKED_WORDS 8
#define STACKED_PC 6

extern uint32_t stack_bottom[], stack_top[], data_start[], data_end[], data_in_flash[], bss_end[];

static size_t bytes_between(const void *start, const void *end) {
    return (uintptr_t)end - (uintptr_t)start;
}

static void paint_stack(void) {
    uint32_t *in_use;
    __asm__ volatile("mov %0, sp" : "=r"(in_use));
    for (volatile uint32_t *word = stack_bottom; word < in_use; word++) *word = STACK_PAINT;
}

uint32_t peak_stack_bytes(void) {
    const volatile uint32_t *word = stack_bottom;
    while (*word == STACK_PAINT) word++;
    return bytes_between((const void *)word, stack_top);
}

bool run_task(volatile uint32_t *task, volatile uint32_t *event) {
    *event = 0;
    *task = 1;
    for (int poll = 0; poll < MOST_POLLS; poll++)
        if (*event) return true;
    return false;
}

_Noreturn void on_reset(void) {
    SCB_CPACR |= CPACR_FPU_FULL_ACCESS;
    __asm__ volatile("dsb\n isb" ::: "memory");
    keep_debug_port_open();
    memcpy(data_start, data_in_flash, bytes_between(data_start, data_end));
    memset(data_end, 0, bytes_between(data_end, bss_end));
    paint_stack();
    POWER_DCDCEN = 1;
    NVMC_ICACHECNF = 1;
    bool crystal_running = run_task(&CLOCK_TASKS_HFCLKSTART, &CLOCK_EVENTS_HFCLKSTARTED);
    serial_start();
    serve(crystal_running);
}

#ifndef LISTENER
/* Sends the report at once, and again in answer to every request until the next reset. */
__attribute__((used)) static _Noreturn void report_fault(uint32_t pc) {
    const uint32_t report[] = {pc, SCB_CFSR, SCB_BFAR};
    if (!UARTE0_ENABLE) serial_start();
    for (;;) {
        send_frame(KIND_FAULT, report, sizeof report);
        receive_frame();
    }
}
#endif

#define TEXT(number) #number
#define NUMBER(macro) TEXT(macro)

/* The stack itself may be what failed, so this takes a new one. The PC is 0 if none was stacked. */
__attribute__((naked)) static void on_fault(void) {
    __asm__("movs r0, #0\n"
            "ldr r1, =stack_bottom\n"
            "ldr r2, =stack_top\n"
            "sub r3, sp, r1\n"
            "subs r1, r2, r1\n"
            "subs r1, #4 * " NUMBER(STACKED_WORDS) "\n"
            "cmp r3, r1\n"
            "it ls\n"
            "ldrls r0, [sp, #4 * " NUMBER(STACKED_PC) "]\n"
            "mov sp, r2\n"
            "b report_fault\n"
            ".ltorg");
}

/* The table ends with the last exception that can come. Only the listener enables an interrupt. */
#ifdef LISTENER
#define HANDLERS (15 + PDM_INTERRUPT + 1)
#define OTHER_HANDLERS [1 ... HANDLERS - 2] = on_fault, on_microphone
#else
#define HANDLERS 15
#define OTHER_HANDLERS [1 ... HANDLERS - 1] = on_fault
#endif
__attribute__((section(".vectors"), used)) static const struct {
    const void *stack;
    void (*handlers[HANDLERS])(void);
} vectors = {stack_top, {on_reset, OTHER_HANDLERS}};
