/* A test library with the names and signatures of NSPR's I/O functions, and no TLS. */
#pragma once

#include <stdint.h>

#define PR_INTERVAL_NO_TIMEOUT UINT32_MAX

typedef struct PRFileDesc PRFileDesc;

PRFileDesc *scrambled_descriptor(const char *port);

int32_t PR_Write(PRFileDesc *fd, const void *data, int32_t size);
int32_t PR_Read(PRFileDesc *fd, void *buffer, int32_t size);
int32_t PR_Send(PRFileDesc *fd, const void *data, int32_t size, int flags, uint32_t timeout);
int32_t PR_Recv(PRFileDesc *fd, void *buffer, int32_t size, int flags, uint32_t timeout);
int PR_Close(PRFileDesc *fd);
