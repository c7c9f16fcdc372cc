/* Moves an elemwise operand between its lines and a dense buffer. */
#ifndef MEG_CPU_KERNELS_ELEMWISE_LINES_H
#define MEG_CPU_KERNELS_ELEMWISE_LINES_H

#include "cpu/elemwise.h"
#include "math/cast.h"

typedef uint64_t line_words __attribute__((vector_size(sizeof(vu32))));

/* Each line repeats one element. Its last vector runs on into the next line's place. */
MEG_INLINE void spread_lines(int size, meg_lines lines, char *buffer) {
    const int64_t bytes = lines.length * size;
    const uint32_t copies = size == 1 ? 0x1010101 : size == 2 ? 0x10001 : 1;
    for (int64_t l = 0; l < lines.count; l++, buffer += bytes) {
        const uint64_t bits = meg_load_bits(size, lines.data + lines.offset[l]);
        const vu32 v =
            size == 8 ? (vu32)(bits + (line_words){0}) : (uint32_t)bits * copies + (vu32){0};
        int64_t done = 0;
        do {
            memcpy(buffer + done, &v, sizeof v);
            done += sizeof v;
        } while (done < bytes);
    }
}

/* Copies `bytes`, at least `piece` of them. The last piece overlaps the one before. */
MEG_INLINE void copy_pieces(int piece, char *to, const char *from, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += piece) {
        const int64_t at = meg_min(done, bytes - piece);
        memcpy(to + at, from + at, (size_t)piece);
    }
}

MEG_INLINE void copy_dense_lines(int piece, bool write, meg_lines lines, char *buffer) {
    const int64_t bytes = lines.length * lines.size;
    for (int64_t l = 0; l < lines.count; l++, buffer += bytes) {
        char *line = lines.data + lines.offset[l];
        copy_pieces(piece, write ? line : buffer, write ? buffer : line, bytes);
    }
}

MEG_INLINE void copy_element(int size, bool write, char *element, char *buffer) {
    memcpy(write ? element : buffer, write ? buffer : element, (size_t)size);
}

/* The longer of the two loops goes inside. */
MEG_INLINE void copy_elements(int size, bool write, meg_lines lines, char *buffer) {
    const int64_t bytes = lines.length * size;
    if (lines.length >= lines.count) {
        for (int64_t l = 0; l < lines.count; l++, buffer += bytes) {
            char *element = lines.data + lines.offset[l];
            for (int64_t at = 0; at < bytes; at += size, element += lines.step)
                copy_element(size, write, element, buffer + at);
        }
        return;
    }
    for (int64_t i = 0; i < lines.length; i++) {
        char *column = lines.data + i * lines.step, *at = buffer + i * size;
        for (int64_t l = 0; l < lines.count; l++, at += bytes)
            copy_element(size, write, column + lines.offset[l], at);
    }
}

MEG_INLINE void copy_sized_lines(int size, bool write, const meg_lines *lines, char *buffer) {
    if (!write && lines->step == 0)
        spread_lines(size, *lines, buffer);
    else
        copy_elements(size, write, *lines, buffer);
}

MEG_INLINE void copy_lines(bool write, const meg_lines *lines, char *buffer) {
    const int64_t dense_bytes = lines->step == lines->size ? lines->length * lines->size : 0;
    if (dense_bytes >= (int64_t)sizeof(vu32))
        copy_dense_lines(sizeof(vu32), write, *lines, buffer);
    else if (dense_bytes >= 16)
        copy_dense_lines(16, write, *lines, buffer);
    else if (lines->size == 1)
        copy_sized_lines(1, write, lines, buffer);
    else if (lines->size == 2)
        copy_sized_lines(2, write, lines, buffer);
    else if (lines->size == 4)
        copy_sized_lines(4, write, lines, buffer);
    else
        copy_sized_lines(8, write, lines, buffer);
}

static void gather_lines(const meg_lines *lines, char *buffer) { copy_lines(false, lines, buffer); }

static void scatter_lines(const meg_lines *lines, const char *buffer) {
    copy_lines(true, lines, (char *)buffer);
}

#endif
