/* Counts modelled cycles. Unicorn calls on_instruction before each instruction that executes.
 *
 * Addresses of loads and stores come from the registers here, since Unicorn's memory hooks corrupt
 * IT blocks. Unicorn is silent about an instruction whose IT condition fails; such a one shows as
 * a gap before the next address, and is charged then.
 */
#include <stdint.h>

enum {
    BRANCHES = 1,
    MAY_FALL_THROUGH = 2,
    READS = 4,
    WRITES = 8,
    NEEDS_ALIGNMENT = 16,
    USES_FPU = 32,
    UNDEFINED = 64,
};
enum { NO_REGISTER = 0xFF, PC = 15 };
enum { RUNNING, PAUSED, UNALIGNED, FPU_OFF, UNDEFINED_INSTRUCTION };

typedef struct {
    uint8_t size_bytes; /* 0 until priced */
    uint8_t flags, cycles_alone, cycles_in_sequence;
    uint8_t base, index, shift, item_bytes, count;
    int16_t offset;
    uint32_t padding;
} price_t;

/* _Counter in cpu.py. */
typedef struct {
    uint64_t cycles, pause_at_cycles;
    const price_t *prices;
    uint32_t *cache_tags;
    void (*price_run)(void *engine, uint32_t address);
    int (*read_register)(void *engine, int id, void *value);
    int (*stop)(void *engine);
    int32_t register_ids[16];
    uint32_t flash_bytes, cache_on, fpu_on, stop_reason;
    uint32_t address, next_address, previous_flags, fetched;
    uint32_t refill, split_target_penalty, half_aligned_penalty, odd_word_penalty;
    uint32_t flash_read_wait, cache_miss_wait, uncached_fetch_wait;
    uint32_t cache_line_shift, cache_index_mask;
} counter_t;

static inline const price_t *price_at(void *engine, counter_t *counter, uint32_t address) {
    const price_t *price = &counter->prices[address / 2];
    if (!price->size_bytes) counter->price_run(engine, address);
    return price;
}

/* `fetched` is the end of what was last fetched, so straight code pays for each line once. */
static inline uint32_t fetch_waits(counter_t *counter, uint32_t end) {
    uint32_t waits = 0;
    while (counter->fetched < end) {
        if (counter->cache_on) {
            uint32_t line = counter->fetched >> counter->cache_line_shift;
            uint32_t *tag = &counter->cache_tags[line & counter->cache_index_mask];
            if (*tag != line + 1) waits += counter->cache_miss_wait;
            *tag = line + 1;
            counter->fetched = (line + 1) << counter->cache_line_shift;
        } else {
            waits += counter->uncached_fetch_wait;
            counter->fetched = (counter->fetched | 3) + 1;
        }
    }
    return waits;
}

static inline uint32_t register_value(void *engine, const counter_t *counter, int number) {
    uint32_t value;
    counter->read_register(engine, counter->register_ids[number], &value);
    return value;
}

static inline uint32_t data_address(void *engine, const counter_t *counter, const price_t *price) {
    uint32_t address = price->base == PC ? (counter->address + 4) & ~3u
                                         : register_value(engine, counter, price->base);
    if (price->index != NO_REGISTER)
        address += register_value(engine, counter, price->index) << price->shift;
    return address + (uint32_t)price->offset;
}

static inline uint32_t data_waits(const counter_t *counter, const price_t *price, uint32_t address) {
    uint32_t transfers = price->count, waits = 0;
    if (address & (price->item_bytes - 1u)) {
        int odd_word = price->item_bytes == 4 && (address & 1);
        waits = odd_word ? counter->odd_word_penalty : counter->half_aligned_penalty;
        transfers = odd_word ? 3 : 2;
    }
    if ((price->flags & READS) && address < counter->flash_bytes)
        waits += transfers * counter->flash_read_wait;
    return waits;
}

static void stop(void *engine, counter_t *counter, uint32_t reason) {
    counter->stop_reason = reason;
    counter->stop(engine);
}

#ifdef _WIN32
__declspec(dllexport)
#endif
void on_instruction(void *engine, uint64_t wide_address, uint32_t size_bytes, counter_t *counter) {
    uint32_t address = (uint32_t)wide_address, cycles;
    if (counter->stop_reason) return; /* Unicorn finishes an IT block before it stops */
    const price_t *price = price_at(engine, counter, address);
    uint32_t previous = counter->previous_flags;

    if (previous & BRANCHES) {
        /* Right after a branch is never inside an IT block, so it is safe to resume from. */
        if (counter->cycles >= counter->pause_at_cycles) {
            stop(engine, counter, PAUSED);
            return;
        }
        cycles = price->cycles_alone;
        if (address != counter->next_address || !(previous & MAY_FALL_THROUGH)) {
            cycles += counter->refill;
            if (size_bytes == 4 && (address & 2)) cycles += counter->split_target_penalty;
            counter->fetched = address;
        }
    } else if (address == counter->next_address) {
        cycles = price->cycles_in_sequence;
    } else {
        cycles = price->cycles_alone;
        for (uint32_t skipped = counter->next_address; skipped < address; cycles++)
            skipped += price_at(engine, counter, skipped)->size_bytes == 4 ? 4 : 2;
    }
    counter->address = address;
    counter->next_address = address + size_bytes;
    counter->previous_flags = price->flags;
    cycles += fetch_waits(counter, address + size_bytes);

    if (price->flags & (USES_FPU | UNDEFINED)) {
        if (price->flags & UNDEFINED) stop(engine, counter, UNDEFINED_INSTRUCTION);
        else if (!counter->fpu_on) stop(engine, counter, FPU_OFF);
    }
    if (price->flags & (READS | WRITES)) {
        uint32_t data = data_address(engine, counter, price);
        if ((price->flags & NEEDS_ALIGNMENT) && (data & 3)) stop(engine, counter, UNALIGNED);
        cycles += data_waits(counter, price, data);
    }
    counter->cycles += cycles;
}
