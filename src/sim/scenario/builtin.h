/* The files of src/sim/scenarios, embedded by the build. */
#ifndef SIM_SCENARIO_BUILTIN_H
#define SIM_SCENARIO_BUILTIN_H

typedef struct sim_builtin {
    const char *name; /* the file's, less .yaml */
    const char *text;
} sim_builtin;

/* In order of name. Ends in a row of NULLs. */
extern const sim_builtin sim_builtins[];

#endif
