/* launch.c, signals.c and ending.c */
#pragma once
#include "tasks.h"

Launch launch(char **argv, char **envp);
void signals_take(pid_t stand_in);
void signals_in_child(void);
void signals_listen(bool listen);
void signals_forward_to(pid_t root);
int signals_deliver(Task *task, int signal);
void signals_root_stopped(int signal);
void signals_tick_soon(void);
void signals_tick_in(int64_t milliseconds);
bool signals_ticked(void);
bool signals_want_end(void);

void ending_reset(bool leave_running);
void ending_begin(void);
bool ending_kills(void);
int64_t ending_tick(void);
