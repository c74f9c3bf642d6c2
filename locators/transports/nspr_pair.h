/* Which two of NSPR's four I/O functions a locator uses. Include it after their declarations. */
#pragma once

#ifdef USE_SEND_AND_RECV
#define PAIR_WRITE(fd, data, size) PR_Send(fd, data, (int)(size), 0, PR_INTERVAL_NO_TIMEOUT)
#define PAIR_READ(fd, buffer, size) PR_Recv(fd, buffer, (int)(size), 0, PR_INTERVAL_NO_TIMEOUT)
#else
#define PAIR_WRITE(fd, data, size) PR_Write(fd, data, (int)(size))
#define PAIR_READ(fd, buffer, size) PR_Read(fd, buffer, (int)(size))
#endif
