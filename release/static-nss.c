/* A static glibc loads the host's NSS modules that /etc/nsswitch.conf names, such as myhostname, and crashes
 * in them. These two sources are built in. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_sources(void) {
    __nss_configure_lookup("hosts", "files dns");
}
