#include "shim/ledger/ledger.hpp"

#include "shim/ledger/allocation_table.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/ledger/member.hpp"

using namespace cugate;
using namespace cugate::ledger;

namespace {

CUresult succeed() { return CUDA_SUCCESS; }
CUresult refuse() { return CUDA_ERROR_INVALID_VALUE; }

struct Books {
  ScratchBoard scratch;
  board::Member& member = scratch.join();
  Ledger ledger{member};
  AllocationTable table;
  int place_of_a_context = 0;
  CUcontext context = reinterpret_cast<CUcontext>(&place_of_a_context);

  std::shared_ptr<Backing> backing(Size pages, std::optional<CUmemGenericAllocationHandle> handle = std::nullopt,
                                   bool movable = false) {
    const Size size = pages * page;
    return std::make_shared<Backing>(Backing{Ledger::commit(ledger.hold(size), Kind::plain, size), handle, movable});
  }
  void add(Size first_page, Size pages, bool movable = false) {
    table.add({first_page * page, pages * page, context, backing(pages, std::nullopt, movable)});
  }
  Size pages_used() const { return ledger.used() / page; }
};

}  // namespace

TEST_CASE_METHOD(Books, "Room under the limit is kept while an allocation is under way, and no longer") {
  ledger.set_limit(10 * page);
  {
    const Ledger::Hold first = ledger.hold(6 * page);
    CHECK(first);
    CHECK_FALSE(ledger.hold(5 * page));
  }
  CHECK(ledger.hold(10 * page));
  CHECK(ledger.used() == 0);
}

TEST_CASE_METHOD(Books, "The members of a group share one limit") {
  board::Member& other = scratch.join();
  member.own_slot().mine().demand.group = 7;
  other.own_slot().mine().demand.group = 7;
  other.own_slot().mine().memory.used = 8 * page;
  ledger.set_limit(10 * page);
  CHECK(ledger.hold(2 * page));
  CHECK_FALSE(ledger.hold(3 * page));
}

TEST_CASE_METHOD(Books, "A process is alone until a member joins, or a program without cugate takes a tenth") {
  board::GpuMemory& gpu = member.own_slot().header().memory;
  gpu.capacity = 100 * page;
  add(1, 50);
  gpu.used = 59 * page;
  CHECK(unmanaged_memory(member.own_slot().board(), gpu.used) == 9 * page);
  CHECK(is_alone(member.own_slot()));
  gpu.used = 60 * page;
  CHECK_FALSE(is_alone(member.own_slot()));
  gpu.used = 40 * page;
  CHECK(unmanaged_memory(member.own_slot().board(), gpu.used) == 0);
  scratch.join();
  CHECK_FALSE(is_alone(member.own_slot()));
}

TEST_CASE_METHOD(Books, "A block counts until the driver has freed it") {
  add(1, 3);
  CHECK(table.free(page, refuse) == CUDA_ERROR_INVALID_VALUE);
  table.free(2 * page, succeed);
  table.free(page, [&] {
    CHECK(pages_used() == 3);
    return CUDA_SUCCESS;
  });
  CHECK(pages_used() == 0);
}

TEST_CASE_METHOD(Books, "A new allocation drops those that it overlaps, and no neighbour") {
  add(1, 2);
  add(3, 2);
  add(5, 2);
  add(7, 2);
  add(4, 3, true);
  CHECK(pages_used() == 2 + 3 + 2);
  CHECK(table.movable_in(7 * page - 1, 1).at(0).address == 4 * page);
  CHECK(table.movable_in(7 * page, page).empty());
  CHECK(table.movable_in(0, 4 * page).empty());
}

TEST_CASE_METHOD(Books, "Only its owner removes movable memory") {
  add(1, 1);
  add(2, 2, true);
  table.free(2 * page, succeed);
  table.unmap(0, 9 * page, succeed);
  CHECK_FALSE(table.postpone_free(2 * page));
  CHECK(pages_used() == 3);
  table.forget_context(context);
  CHECK(pages_used() == 2);
  table.remove(2 * page);
  CHECK(pages_used() == 0);
}

TEST_CASE_METHOD(Books, "Virtual memory counts until its last handle and its last mapping are gone") {
  table.add_handle(backing(2, 42));
  table.mapped(4 * page, 2 * page, 42);
  table.release(42, succeed);
  CHECK(table.find_handle(42) == nullptr);
  table.unmap(4 * page, 2 * page, refuse);
  table.retained(42, 5 * page);
  table.unmap(4 * page, 2 * page, succeed);
  CHECK(pages_used() == 2);
  table.release(42, succeed);
  CHECK(pages_used() == 0);
}
