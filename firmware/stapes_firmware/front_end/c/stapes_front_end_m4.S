/* The front end's inner loops for the Cortex-M4. stapes_front_end_portable.c explains them, under
 * the same names, and gives the same bits. Compilers spill registers in each of these loops.
 *
 * Loads come in runs on word boundaries, where they overlap, and one that writes back ends its run.
 */
#include "stapes_front_end_kernels.h"

#if USE_ASSEMBLY
#if FLOOR_DB != 64
#error "spread_below_peak takes its floor from int8's saturation"
#endif

    .syntax unified
    .thumb

.macro function name
    .section .text.\name, "ax", %progbits
    .global \name
    .type \name, %function
    .balign 4
\name:
.endm

/* a, b = a + b, a - b */
.macro sum_and_difference a, b
    add.w \a, \a, \b
    sub.w \b, \a, \b, lsl #1
.endm

/* Leaves bins 1/4 in (c_dc, d_dc), 1/8 in (a_ny, c_ny) and 5/8 in (d_ny, b_ny). */
.macro bins_from_ends a_dc, a_ny, b_dc, b_ny, c_dc, c_ny, d_dc, d_ny, root
    sum_and_difference \a_dc, \c_dc
    sum_and_difference \b_dc, \d_dc
    sum_and_difference \b_ny, \d_ny
    smlawb \b_ny, \b_ny, \root, \b_ny
    smlawb \d_ny, \d_ny, \root, \d_ny
    sum_and_difference \a_ny, \d_ny
    sum_and_difference \c_ny, \b_ny
.endm

.macro store_tops re, im, address:vararg
    pkhtb \re, \im, \re, asr #16
    str.w \re, \address
.endm

.macro store_power re, im, address:vararg
    smmulr \re, \re, \re
    smmlar \re, \im, \im, \re
    str.w \re, \address
.endm

/* From (DC, Nyquist) in (r0, r1) to (r6, r7), to lr, which moves on a word. r8 is the root. */
.macro merge_ends stride
    bins_from_ends r0, r1, r2, r3, r4, r5, r6, r7, r8
    sum_and_difference r0, r2
    store_tops r4, r6, [lr, #4 * \stride]
    store_tops r1, r5, [lr, #8 * \stride]
    store_tops r7, r3, [lr, #12 * \stride]
    store_tops r0, r2, [lr], #4
.endm

/* Pairs in r1, r3, r5 and r7 become (DC, Nyquist) in (r0, r1) to (r6, r7). */
.macro widen_ends one
    smulbb r0, r1, \one
    smultb r1, r1, \one
    smulbb r2, r3, \one
    smultb r3, r3, \one
    smulbb r4, r5, \one
    smultb r5, r5, \one
    smulbb r6, r7, \one
    smultb r7, r7, \one
.endm

/* Leaves DC in `late` and Nyquist in `early`. The weight is a half of r9, and r10 the gain. */
.macro window_two half, early, late
    smul\half\()b r8, r9, r10
    mul \early, \early, r8
    rsb r8, r8, r10, lsl #WINDOW_BITS
    mla \late, \late, r8, \early
    rsb \early, \late, \early, lsl #1
.endm

/* r0 window, r1 samples, r2 shift, lr out. The gain's register counts in its top byte, which
 * neither of the gain's uses sees. */
.macro first_pass size, length
    .set stride, \size / \length
    mov r11, r0
    mov r10, #8 / \length
    lsl r10, r10, r2
    orr r10, r10, #(stride - 1) << 24
  .if \length == 8
    add r12, r1, #2 * stride
    .balign 4
1:  ldrsh.w r1, [r12, #-2 * stride]
    ldrsh.w r5, [r12, #2 * stride]
    ldrsh.w r0, [r12, #6 * stride]
    ldrsh.w r4, [r12, #10 * stride]
    ldr.w r9, [r11], #4
    window_two b, r1, r0
    window_two t, r5, r4
    ldr.w r9, [r11, #4 * stride - 4]
    ldrsh.w r7, [r12, #4 * stride]
    ldrsh.w r2, [r12, #8 * stride]
    ldrsh.w r6, [r12, #12 * stride]
    ldrsh.w r3, [r12], #2
    window_two b, r3, r2
    window_two t, r7, r6
    movw r8, #ROOT_HALF_LESS_ONE & 0xFFFF
    merge_ends stride
  .else
    mov r12, r1
    .balign 4
1:  ldrsh.w r3, [r12, #2 * stride]
    ldrsh.w r0, [r12, #4 * stride]
    ldrsh.w r2, [r12, #6 * stride]
    ldrsh.w r1, [r12], #2
    ldr.w r9, [r11], #4
    window_two b, r1, r0
    window_two t, r3, r2
    sum_and_difference r0, r2
    store_tops r1, r3, [lr, #4 * stride]
    store_tops r0, r2, [lr], #4
  .endif
    subs r10, r10, #1 << 24
    bcs 1b
.endm

.macro half_turn value, twiddle
    smlsd r4, \value, \twiddle, r8
    smladx \value, \value, \twiddle, r8
    pkhtb \value, \value, r4, asr #16
.endm

/* At r7, which moves on a word. Twiddles are in r9 to r11; r8 and r12 round. */
.macro butterfly stride
  .if \stride <= 8
    ldr.n r0, [r7]
    ldr.n r1, [r7, #4 * \stride]
    ldr.n r2, [r7, #8 * \stride]
    ldr.n r3, [r7, #12 * \stride]
  .else
    ldr.w r0, [r7]
    ldr.w r1, [r7, #4 * \stride]
    ldr.w r2, [r7, #8 * \stride]
    ldr.w r3, [r7, #12 * \stride]
  .endif
    shadd16 r0, r0, r12
    half_turn r1, r9
    half_turn r2, r10
    half_turn r3, r11
    sadd16 r4, r0, r2
    ssub16 r0, r0, r2
    sadd16 r2, r1, r3
    ssub16 r1, r1, r3
    shasx r3, r0, r1
    shsax r0, r0, r1
    shsub16 r1, r4, r2
    shadd16 r4, r4, r2
  .if \stride <= 8
    str.n r3, [r7, #4 * \stride]
    str.n r1, [r7, #8 * \stride]
  .else
    str.w r3, [r7, #4 * \stride]
    str.w r1, [r7, #8 * \stride]
  .endif
    str.w r0, [r7, #12 * \stride]
    str.w r4, [r7], #4
.endm

/* The stack holds the tables' address, then the work's. */
.macro middle_pass size, stride
    ldr lr, [sp, #4]
    movw r8, #ROOT_HALF_LESS_ONE & 0xFFFF
    mov r9, #1 << 14
    add r10, lr, #4 * \stride
    .balign 4
1:  ldr.w r1, [lr]
    ldr.w r3, [lr, #4 * \stride]
    ldr.w r5, [lr, #8 * \stride]
    ldr.w r7, [lr, #12 * \stride]
    widen_ends r9
    merge_ends \stride
    cmp lr, r10
    bne 1b

    add r7, lr, #12 * \stride
    ldr r0, [sp]
    ldr lr, [r0, #4]
    movs r6, #\size / (8 * \stride) - 1
    mov r8, #0x8000
    mov r12, #0x00010001
    .balign 4
2:  ldm lr!, {r9-r11}
  .if \stride == 4
    .rept 4
    butterfly \stride
    .endr
  .else
    mov.w r5, #\stride / 2
3:  butterfly \stride
    butterfly \stride
    subs r5, #1
    bne 3b
  .endif
    add r7, #12 * \stride
    subs r6, #1
    bne 2b
.endm

/* Runs backwards, so that one register, lr, both ends the loop and finds the powers. */
.macro last_pass size
    .set powers, 2 * \size - 16
    ldrd r0, lr, [sp]
    ldr r12, [r0, #8]
    add r12, r12, #2 * \size - 16
    add r11, lr, #2 * \size
    add lr, lr, #16
    mov r10, #LAST_ONE
    .balign 4
1:  ldmdb r11!, {r0-r3}
    ldmdb r12!, {r4-r7}
    smusd r8, r1, r4
    smuadx r1, r1, r4
    smlsd r4, r3, r6, r8
    smladx r3, r3, r6, r1          /* odd: r4, r3 */
    rsb r8, r4, r8, lsl #1
    rsb r1, r3, r1, lsl #1         /* its difference: r8, r1 */
    smulbb r6, r0, r10
    smultb r0, r0, r10
    smlsd r9, r2, r5, r6
    smladx r2, r2, r5, r0          /* even: r9, r2 */
    rsb r6, r9, r6, lsl #1
    rsb r0, r2, r0, lsl #1         /* its difference: r6, r0 */
    add r5, lr, r7, lsl #2
    sub r7, lr, r7, lsl #2
    sum_and_difference r9, r4
    sum_and_difference r2, r3
    sum_and_difference r6, r1
    sum_and_difference r0, r8
    store_power r9, r2, [r5, #powers]
    store_power r4, r3, [r7, #powers + 2 * \size]
    store_power r1, r0, [r5, #powers + \size]
    store_power r6, r8, [r7, #powers + \size]
    cmp r11, lr
    bne 1b

    ldmdb lr, {r1, r3, r5, r7}
    widen_ends r10
    movw r8, #ROOT_HALF_LESS_ONE & 0xFFFF
    bins_from_ends r0, r1, r2, r3, r4, r5, r6, r7, r8
    store_power r4, r6, [lr, #powers + \size]
    store_power r1, r5, [lr, #powers + \size / 2]
    store_power r7, r3, [lr, #powers + 3 * \size / 2]

    /* first_bin_without_dc; both halves of the DC are even */
    asrs r0, r0, #1
    add r0, r0, r2, asr #1
    add r11, r11, #\size - 16
    add r12, r12, #\size - 16
    ldm r11, {r1-r4}
    ldm r12, {r5-r7}
    smlabb r0, r1, r10, r0
    smultb r1, r1, r10
    smlsd r0, r2, r5, r0
    smladx r1, r2, r5, r1
    smlsd r0, r3, r6, r0
    smladx r1, r3, r6, r1
    smlsd r0, r4, r7, r0
    smladx r1, r4, r7, r1
    store_power r0, r1, [lr, #powers + 4]
.endm

.macro spectrum size, length
    function stapes_spectrum_\size
    push {r0, r3-r11, lr}
    mov lr, r3
    ldr r0, [r0]
    first_pass \size, \length
  .if \size >= 1024
    middle_pass \size, 64
  .endif
  .if \size >= 256
    middle_pass \size, 16
  .endif
    middle_pass \size, 4
    last_pass \size
    add sp, #8
    pop {r4-r11, pc}
.endm

    spectrum 128, 8
    spectrum 256, 4
    spectrum 512, 8
    spectrum 1024, 4

/* r4 weight, r5 slope, r6 total, (r8, r9) rising */
.macro mel_bin power
    umlal r8, r9, \power, r4
    add r6, \power
    adds r4, r4, r5
.endm

    function stapes_mel_levels
    push {r4-r11, lr}
    ldr lr, [sp, #36]
    add lr, r3
    mov r10, #0                    /* risen; negative, to mark that no band ends at the first edge */
    mov r11, #1 << 31
    .balign 4
1:  ldm r1!, {r4, r5}
    movs r6, #0
    umull r8, r9, r6, r6
    cbz r5, 4f
    .balign 4
2:  .rept 2
    ldrd r7, r12, [r0], #8
    mel_bin r7
    bcs 3f
    mel_bin r12
    bcs 4f
    .endr
    ldrd r7, r12, [r0], #8
    mel_bin r7
    bcs 3f
    mel_bin r12
    bcc 2b
    adds r0, #4
3:  subs r0, #4
4:  subs r4, r10, r8
    sbc r5, r11, r9
    mov r10, r8
    mov r11, r9
    adds r5, r5, r6
    bmi 1b
    orr r6, r5, #1
    clz r6, r6
    rsb r7, r6, #32
    lsls r5, r6
    lsrs r4, r7
    orrs r5, r4
    ubfx r5, r5, #16, #15
    rsb r4, r5, #32768
    muls r4, r5
    sub r5, r5, r6, lsl #15
    movw r6, #LOG_BEND
    smmla r5, r4, r6, r5
    movw r6, #STEPS_PER_DOUBLING
    mla r5, r5, r6, r2
    ssat r5, #8, r5, asr #LEVEL_BITS
    strb r5, [r3], #1
    cmp r3, lr
    bne 1b
    pop {r4-r11, pc}

    function stapes_copy_samples
    push {r4-r10, lr}
    movs r3, #0
    subs r2, #16
    bcc 2f
    .balign 4
1:  ldr.n r5, [r1, #4]
    ldr.n r6, [r1, #8]
    ldr.w r7, [r1, #12]
    ldr.w r8, [r1, #16]
    ldr.w r9, [r1, #20]
    ldr.w r10, [r1, #24]
    ldr.w r12, [r1, #28]
    ldr.w r4, [r1], #32
    .set offset, 4
    .irp word, r5, r6, r7, r8, r9, r10, r12
    str \word, [r0, #offset]
    .set offset, offset + 4
    .endr
    str r4, [r0], #32
    .irp word, r4, r5, r6, r7, r8, r9, r10, r12
    eor \word, \word, \word, lsl #1
    orrs r3, \word
    .endr
    subs r2, #16
    bcs 1b
2:  adds r2, #16
    beq 4f
3:  ldrh r4, [r1], #2
    strh r4, [r0], #2
    eor r4, r4, r4, lsl #1
    orrs r3, r4
    subs r2, #1
    bne 3b
4:  orr r3, r3, r3, lsr #16
    movw r0, #0xFFFE
    ands r0, r3
    pop {r4-r10, pc}

/* r4 = the larger of it and `values`, in each byte */
.macro keep_largest values
    ssub8 r12, \values, r4
    sel r4, \values, r4
.endm

/* r4 is the peak, and r5 is 64, in each byte. */
.macro spread values
    qsub8 \values, \values, r4
    sadd8 \values, \values, r5
    qadd8 \values, \values, \values
.endm

/* Runs `words` on r3 and r6 for each 8 bytes at r2, and `byte` on r3 for each one left. */
.macro each_value words, byte
    mov r2, r0
    bic r7, r1, #7
    add r7, r0
    b 2f
    .balign 4
1:  ldr r6, [r2, #4]
    ldr r3, [r2]
    \words
    adds r2, #8
2:  cmp r2, r7
    bne 1b
    adds r7, r0, r1
    b 4f
3:  ldrb r3, [r2]
    \byte
    adds r2, #1
4:  cmp r2, r7
    bne 3b
.endm

.macro peak_of_words
    keep_largest r3
    keep_largest r6
.endm

.macro peak_of_byte
    orr r3, r3, #0x80008000
    orr r3, r3, #0x00800000
    keep_largest r3
.endm

.macro spread_words
    spread r3
    spread r6
    str r3, [r2]
    str r6, [r2, #4]
.endm

.macro spread_byte
    spread r3
    strb r3, [r2]
.endm

    function stapes_spread_below_peak
    push {r4-r7, lr}
    mov r4, #0x80808080
    each_value peak_of_words, peak_of_byte
    ror r3, r4, #16
    keep_largest r3
    ror r3, r4, #8
    keep_largest r3
    cmp r4, #0x80808080
    beq 5f
    mov r5, #0x40404040
    each_value spread_words, spread_byte
5:  pop {r4-r7, pc}
#endif

#if defined(__ELF__) && defined(__linux__)
    .section .note.GNU-stack, "", %progbits
#endif
