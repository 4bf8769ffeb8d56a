// Answers each line on the Unix socket "socket" with "ok". Some lines plant bugs; "quit" ends it.
// A connection's state is known to epoll alone, which is no leak.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define APART __attribute__((noinline))

struct connection { int socket; char line[100]; };
static char *volatile settings, *volatile sink;
static int epoll;

APART static void load_settings(void) { settings = malloc(24); }
APART static void overrun(void) { settings[24] = 1; }
APART static void forget_session(void) { sink = malloc(100); sink = NULL; }

APART static void watch(int socket) {
  struct connection *connection = calloc(1, sizeof *connection);
  connection->socket = socket;
  epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &(struct epoll_event){EPOLLIN, {connection}});
}

APART static void serve(int listener) {
  struct epoll_event event;
  if (epoll_wait(epoll, &event, 1, -1) != 1) perror("epoll_wait"), exit(1);
  struct connection *connection = event.data.ptr;
  if (connection->socket == listener) return watch(accept(listener, NULL, NULL));
  memset(connection->line, 0, sizeof connection->line);
  if (read(connection->socket, connection->line, sizeof connection->line - 1) <= 0)
    return close(connection->socket), free(connection);
  if (!strcmp(connection->line, "overrun\n")) overrun();
  if (!strcmp(connection->line, "leak\n")) forget_session();
  if (write(connection->socket, "ok\n", 3) != 3 || !strcmp(connection->line, "quit\n")) exit(0);
}

int main(void) {
  int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  struct sockaddr_un address = {AF_UNIX, "socket"};
  unlink(address.sun_path);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) return 1;
  epoll = epoll_create1(0);
  load_settings();
  watch(listener);
  puts("ready"), fflush(stdout);
  for (;;) serve(listener);
}
