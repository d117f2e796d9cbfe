/* Reading `defaults` and `dependencies` into a configuration. */
#ifndef RSP_CONFIG_DEPENDENCIES_H
#define RSP_CONFIG_DEPENDENCIES_H

#include "config/config.h"

/* After a failure, `config` holds only what respite_config_free() can free. */
respite_code rsp_dependencies_read(respite_config *config, const rsp_entry *root,
                                   const respite_policy *flags, respite_error *error);

void rsp_dependency_free(rsp_config_dependency *dependency);

#endif
