/* The stack lies at the bottom of RAM, so that an overflow faults and overwrites nothing.
 * The chip's sizes are checked after linking, so that a refusal can say what was needed. */
PHDRS { code PT_LOAD; data PT_LOAD; zeroed PT_LOAD; }

SECTIONS {
    .text FLASH_START : {
        KEEP(*(.vectors))
        *(.text .text.*)
        *(.rodata .rodata.*)
        . = ALIGN(4);
        constructors = .;
        *(.init_array .init_array.*)
        ASSERT(. == constructors, "the code has static constructors, which start-up does not run");
    } :code

    stack_bottom = RAM_START;
    stack_top = RAM_START + STACK_BYTES;

    .data stack_top : AT(ADDR(.text) + SIZEOF(.text)) {
        data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        data_end = .;
    } :data
    data_in_flash = LOADADDR(.data);
    flash_end = data_in_flash + SIZEOF(.data);

    .bss (NOLOAD) : {
        *(.bss .bss.* COMMON)
        . = ALIGN(4);
        bss_end = .;
    } :zeroed

    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .comment) }
}
