#include "shim/evict/registry.hpp"

#include "tests/unit/catch.hpp"

using namespace cugate::evict;

TEST_CASE("A callback has one call under way on each GPU, and none after it is removed") {
  const int id = add_evictor([](const cugate_pressure*, void*) {}, nullptr);
  CHECK(evictor_ids() == std::vector{id});
  CHECK(begin_call(id, 0, {}).has_value());
  CHECK_FALSE(begin_call(id, 0, {}).has_value());
  CHECK(begin_call(id, 1, {}).has_value());
  end_call(id, 0);
  remove_evictor(id);  // the call on the other GPU is past its deadline, so this does not wait
  CHECK_FALSE(begin_call(id, 0, {}).has_value());
  CHECK_FALSE(has_evictors());
  end_call(id, 1);
}
