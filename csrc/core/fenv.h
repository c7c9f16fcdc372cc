/* Puts a thread's floating-point unit in IEEE's default mode, whatever the caller has set: round to
 * nearest, keep subnormals, trap nothing. */
#ifndef MEG_CORE_FENV_H
#define MEG_CORE_FENV_H

#include <stdint.h>

#if defined(__x86_64__)

typedef uint32_t meg_fenv;

static inline meg_fenv meg_fenv_read(void) {
    meg_fenv state;
    __asm__ volatile("stmxcsr %0" : "=m"(state) : : "memory");
    return state;
}

static inline void meg_fenv_write(meg_fenv state) {
    __asm__ volatile("ldmxcsr %0" : : "m"(state) : "memory");
}

enum { MEG_FENV_CONTROL = 0xFFC0, MEG_FENV_DEFAULT = 0x1F80 };

#elif defined(__aarch64__)

typedef uint64_t meg_fenv;

static inline meg_fenv meg_fenv_read(void) {
    meg_fenv state;
    __asm__ volatile("mrs %0, fpcr" : "=r"(state) : : "memory");
    return state;
}

static inline void meg_fenv_write(meg_fenv state) {
    __asm__ volatile("msr fpcr, %0" : : "r"(state) : "memory");
}

enum { MEG_FENV_CONTROL = 0x7FFFFFFF, MEG_FENV_DEFAULT = 0 };

#endif

#if defined(__x86_64__) || defined(__aarch64__)

/* Writing the register is slow, so these do it only for a caller that has changed the mode. */
static inline meg_fenv meg_fenv_enter(void) {
    const meg_fenv saved = meg_fenv_read();
    if ((saved & MEG_FENV_CONTROL) != MEG_FENV_DEFAULT) meg_fenv_write(MEG_FENV_DEFAULT);
    return saved;
}

static inline void meg_fenv_leave(meg_fenv saved) {
    if ((saved & MEG_FENV_CONTROL) != MEG_FENV_DEFAULT) meg_fenv_write(saved);
}

#else

#include <fenv.h>

typedef fenv_t meg_fenv;

static inline meg_fenv meg_fenv_enter(void) {
    meg_fenv saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void meg_fenv_leave(meg_fenv saved) { fesetenv(&saved); }

#endif

#endif
