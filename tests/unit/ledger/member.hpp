// A board of the test's own, and its members.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <list>
#include <string>

#include "shim/board/member.hpp"

class ScratchBoard {
 public:
  ScratchBoard() : dir_(mkdtemp(std::string("/dev/shm/cugate-unit-XXXXXX").data())) {}
  ScratchBoard(const ScratchBoard&) = delete;
  ~ScratchBoard() { std::filesystem::remove_all(dir_); }

  cugate::board::Member& join() {
    return members_.emplace_back(cugate::board::board_path(dir_, "GPU-test"), [](cugate::board::OwnSlot&, bool) {});
  }

 private:
  std::filesystem::path dir_;
  std::list<cugate::board::Member> members_;
};
