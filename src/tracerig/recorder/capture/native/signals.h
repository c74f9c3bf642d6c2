/* launch.c and signals.c */
#pragma once
#include "tasks.h"

Launch launch(char **argv, char **envp);
void signals_take(void);
void signals_in_child(void);
void signals_listen(bool listen);
void signals_forward_to(pid_t root);
int signals_deliver(Task *task, int signal);
void signals_root_stopped(int signal);
void signals_tick_soon(void);
bool signals_ticked(void);
bool signals_want_end(void);
