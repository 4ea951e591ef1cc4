#include "tools/cugate/doctor/rival.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <system_error>

namespace cugate::doctor {
namespace {

constexpr int answer_limit_ms = 30'000;  // the first answer waits for cuInit, which is slow with many GPUs

struct RivalsAnswer {
  driver::ProbeResult result{};
  std::array<char, 256> error{};  // empty: it succeeded
};

template <class Message>
bool send_message(int socket, const Message& message) {
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof message, MSG_NOSIGNAL)) == sizeof message;
}

template <class Message>
bool receive_message(int socket, Message& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof message, MSG_WAITALL)) == sizeof message;
}

}  // namespace

Rival::Rival() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0 || (child_ = fork()) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot start a second process");
  }
  const bool is_child = child_ == 0;
  socket_ = base::File(ends[is_child ? 1 : 0]);
  close(ends[is_child ? 0 : 1]);
  if (is_child) serve(socket_.descriptor());
}

Rival::~Rival() {
  kill(child_, SIGKILL);
  waitpid(child_, nullptr, 0);
}

void Rival::serve(int socket) noexcept {
  // For a child that is stuck in the driver. One whose parent has died already finds the socket closed.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::optional<ProbeContext> context;
  for (Request request{}; receive_message(socket, request);) {
    RivalsAnswer answer;
    try {
      if (request.action == Action::open) {
        start_cuda();
        context.emplace(request.device);
      } else if (request.action == Action::launch) {
        context.value().launch(request.length);
      } else {
        answer.result = context.value().finish();
      }
    } catch (const std::exception& error) {
      std::string_view(error.what()).copy(answer.error.data(), answer.error.size() - 1);
    }
    send_message(socket, answer);
  }
  _exit(0);
}

driver::ProbeResult Rival::ask(const Request& request) {
  RivalsAnswer answer;
  pollfd readable{socket_.descriptor(), POLLIN, 0};
  if (send_message(socket_.descriptor(), request) && TEMP_FAILURE_RETRY(poll(&readable, 1, answer_limit_ms)) <= 0) {
    kill(child_, SIGKILL);  // or its late answer would be taken for the next one
    throw std::runtime_error("the second process did not answer in " + std::to_string(answer_limit_ms / 1000) + " s");
  }
  if (!receive_message(socket_.descriptor(), answer)) throw std::runtime_error("the second process ended");
  if (answer.error[0] != '\0') throw std::runtime_error(std::string("in the second process, ") + answer.error.data());
  return answer.result;
}

}  // namespace cugate::doctor
