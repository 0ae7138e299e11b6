/* Answers the requests that only an encoder's image knows, and keeps its classes in the NVMC. */
#include <string.h>

#include "registers.h"
#include "runtime.h"
#include "stapes_enrollment.h"

#define NVMC_READ_ONLY 0
#define NVMC_WRITE_ENABLED 1
#define NVMC_ERASE_ENABLED 2
#define STORAGE_PAGES STAPES_STORAGE_PAGES(PAGE_BYTES)

extern const uint32_t flash_end[2];

static stapes_enrollment_t enrollment;
static char name[STAPES_NAME_BYTES];
static struct {
    uint32_t status, compute_cycles, flash_cycles;
} change;

/* The storage starts at the first page after the image's id, wherever the image lies. */
static uintptr_t address_of(uint32_t offset) {
    return (((uintptr_t)flash_end + sizeof flash_end + PAGE_BYTES - 1) & -PAGE_BYTES) + offset;
}

static void set_mode(uint32_t mode) {
    NVMC_CONFIG = mode;
    __asm__ volatile("dsb\n isb" ::: "memory");
}

static void store_and_wait(volatile uint32_t *target, uint32_t value) {
    uint32_t start = DWT_CYCCNT;
    *target = value;
    __asm__ volatile("dsb" ::: "memory"); /* or READY may be read before the store has landed */
    while (!NVMC_READY) {}
    change.flash_cycles += DWT_CYCCNT - start;
}

static bool read_flash(void *context, uint32_t offset, void *to, uint32_t bytes) {
    (void)context;
    memcpy(to, (const void *)address_of(offset), bytes);
    return true;
}

static bool write_flash(void *context, uint32_t offset, const void *from, uint32_t bytes) {
    (void)context;
    set_mode(NVMC_WRITE_ENABLED);
    for (uint32_t word, done = 0; done < bytes; done += sizeof word) {
        memcpy(&word, (const uint8_t *)from + done, sizeof word);
        store_and_wait((volatile uint32_t *)address_of(offset + done), word);
    }
    set_mode(NVMC_READ_ONLY);
    return true;
}

static bool erase_flash(void *context, uint32_t offset) {
    (void)context;
    set_mode(NVMC_ERASE_ENABLED);
    store_and_wait(&NVMC_ERASEPAGE, address_of(offset));
    set_mode(NVMC_READ_ONLY);
    return true;
}

/* If it fails, each later request is told why. */
void open_enrollment(void) {
    static const stapes_storage_t storage = {
        read_flash, write_flash, erase_flash, NULL, PAGE_BYTES, STORAGE_PAGES,
    };
    stapes_enrollment_open(&enrollment, &stapes_encoder, &storage);
}

/* A name may be longer than a frame, so it comes in parts, each after a byte with its offset. */
static bool take_name(void) {
    uint32_t offset = frame.payload[0], bytes = frame.payload_bytes - 1u;
    if (!frame.payload_bytes || offset + bytes >= sizeof name) return false;
    memcpy(name + offset, frame.payload + 1, bytes);
    name[offset + bytes] = 0;
    send_frame(KIND_REPLY, "", 0);
    return true;
}

/* With no embedding, removes the class. A repeated request gets the first one's reply. */
static bool change_class(bool repeated, const int8_t *embedding) {
    if (!repeated) {
        start_cycle_counter();
        change.flash_cycles = 0;
        uint32_t start = DWT_CYCCNT;
        change.status = embedding ? stapes_enrollment_add(&enrollment, name, embedding)
                                  : stapes_enrollment_remove(&enrollment, name);
        change.compute_cycles = DWT_CYCCNT - start - change.flash_cycles;
    }
    send_frame(KIND_REPLY, &change, sizeof change);
    return true;
}

static bool send_match(const int8_t *embedding) {
    stapes_match_t match;
    start_cycle_counter();
    uint32_t start = DWT_CYCCNT;
    stapes_status_t status = stapes_enrollment_match(&enrollment, embedding, &match, NULL);
    uint32_t cycles = DWT_CYCCNT - start;
    const uint32_t reply[] = {status, cycles, match.nearest, match.score, match.name != NULL};
    send_frame(KIND_REPLY, reply, sizeof reply);
    return true;
}

static bool send_storage(void) {
    struct {
        uint32_t offset, bytes;
    } wanted;
    memcpy(&wanted, frame.payload, sizeof wanted);
    if (frame.payload_bytes != sizeof wanted || wanted.bytes > MAX_PAYLOAD_BYTES) return false;
    if (wanted.offset > STORAGE_PAGES * PAGE_BYTES - wanted.bytes) return false;
    send_frame(KIND_REPLY, (const void *)address_of(wanted.offset), wanted.bytes);
    return true;
}

bool answer_enrollment(bool repeated, const int8_t *embedding) {
    switch (frame.kind) {
    case KIND_NAME:
        return take_name();
    case KIND_ENROLL:
        return embedding && change_class(repeated, embedding);
    case KIND_REMOVE:
        return change_class(repeated, NULL);
    case KIND_MATCH:
        return embedding && send_match(embedding);
    case KIND_STORAGE:
        return send_storage();
    default:
        return false;
    }
}
