/* What only the host needs: scores for many episodes, by the chip's arithmetic but with no flash. */
#include "stapes_cosine.h"
#include "stapes_enrollment.h"

const size_t enrollment_bytes = sizeof(stapes_enrollment_t);

void directions_of(const int8_t *embeddings, size_t clips, size_t dims, int32_t zero_point,
                   int32_t *scratch, int16_t *directions) {
    for (size_t at = 0; at < clips * dims; at += dims) {
        stapes_embedding_direction(embeddings + at, zero_point, dims, scratch, directions + at);
    }
}

void score_episodes(const int16_t *directions, size_t dims, const size_t *support,
                    const size_t *queries, size_t episodes, size_t ways, size_t shots, size_t count,
                    int32_t *sum, int16_t *prototypes, int32_t *scores) {
    while (episodes--) {
        for (size_t way = 0; way < ways; way++) {
            for (size_t i = 0; i < dims; i++) sum[i] = 0;
            for (size_t shot = 0; shot < shots; shot++) {
                stapes_add_direction(sum, directions + *support++ * dims, dims);
            }
            stapes_direction(sum, dims, prototypes + way * dims);
        }
        for (const size_t *end = queries + count; queries != end; queries++) {
            for (size_t way = 0; way < ways; way++) {
                *scores++ = stapes_cosine(directions + *queries * dims, prototypes + way * dims, dims);
            }
        }
    }
}
