// Copies, fills and stream memory operations: checked once when they are asked for, and again when they happen.
#include <algorithm>
#include <cstring>

#include "tools/sim/core/array.hpp"
#include "tools/sim/core/work.hpp"

namespace cugate::sim {
namespace {

// One side of a copy, as rows of bytes.
struct Side {
  CUdeviceptr start;
  size_t pitch;
  size_t height;
  bool valid;

  CUdeviceptr row(size_t y, size_t z) const { return start + (z * height + y) * pitch; }
};

struct Place {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  size_t x, y, z, pitch, height;
};

Side locate(const Place& place, const CUDA_MEMCPY3D& copy, Access access) {
  Side side{place.type == CU_MEMORYTYPE_HOST ? address_of(place.host) : place.device, place.pitch, place.height, true};
  if (place.type == CU_MEMORYTYPE_ARRAY) {
    const auto array = lookup<Array>(place.array);
    if (!array || array->orphaned) return {};
    side = {array->base, array->pitch, array->rows, true};
  }
  if (!side.start || (copy.Height > 1 && side.pitch < copy.WidthInBytes)) return {};
  side.start = side.row(place.y, place.z) + place.x;
  const size_t extent = side.row(copy.Height - 1, copy.Depth - 1) + copy.WidthInBytes - side.start;
  const bool pageable =
      place.type == CU_MEMORYTYPE_HOST || (place.type == CU_MEMORYTYPE_UNIFIED && !is_device_address(side.start));
  side.valid = pageable || can_copy(side.start, extent, access);
  return side;
}

std::pair<Side, Side> sides_of(const CUDA_MEMCPY3D& c) {
  const Place from{c.srcMemoryType, c.srcHost, c.srcDevice, c.srcArray, c.srcXInBytes,
                   c.srcY,          c.srcZ,    c.srcPitch,  c.srcHeight};
  const Place to{c.dstMemoryType, c.dstHost, c.dstDevice, c.dstArray, c.dstXInBytes,
                 c.dstY,          c.dstZ,    c.dstPitch,  c.dstHeight};
  return {locate(from, c, Access::read), locate(to, c, Access::write)};
}

bool is_empty(const CUDA_MEMCPY3D& copy) { return !copy.WidthInBytes || !copy.Height || !copy.Depth; }

size_t extent_of(const Fill& fill) {
  return fill.width && fill.height ? (fill.height - 1) * fill.pitch + fill.width * fill.elementSize : 0;
}

// Other threads go on calling meanwhile, but none can take the memory away.
void outside_lock(Callable<void> work) {
  std::shared_lock in_use(address_space().in_use);
  driver().lock.unlock();
  work();
  in_use.unlock();
  driver().lock.lock();
}

size_t width_of(const MemoryOperation& operation) {
  const auto type = operation.operation;
  if (type == CU_STREAM_MEM_OP_WAIT_VALUE_32 || type == CU_STREAM_MEM_OP_WRITE_VALUE_32) return 4;
  return type == CU_STREAM_MEM_OP_WAIT_VALUE_64 || type == CU_STREAM_MEM_OP_WRITE_VALUE_64 ? 8 : 0;
}

template <class Word>
bool operate(const MemoryOperation& operation, Word value) {
  const std::atomic_ref word(*static_cast<Word*>(host(operation.waitValue.address)));
  if (!is_wait(operation)) {
    word = value;
    return true;
  }
  switch (operation.waitValue.flags & ~CU_STREAM_WAIT_VALUE_FLUSH) {
    case CU_STREAM_WAIT_VALUE_EQ:
      return word == value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (word & value) != 0;
    case CU_STREAM_WAIT_VALUE_NOR:
      return static_cast<Word>(~(word | value)) != 0;
    default:
      return static_cast<std::make_signed_t<Word>>(word - value) >= 0;
  }
}

}  // namespace

Copy make_copy(const CUDA_MEMCPY3D& shape) {
  for (const CUmemorytype type : {shape.srcMemoryType, shape.dstMemoryType}) {
    check(type >= CU_MEMORYTYPE_HOST && type <= CU_MEMORYTYPE_UNIFIED);
  }
  const auto [from, to] = sides_of(shape);
  check(is_empty(shape) || (from.valid && to.valid));
  return {shape};
}

Nanos duration_of(const Copy& copy) {
  const auto link = static_cast<double>(driver().machine.environment().link);
  if (link == 0) return 0ns;
  const auto bytes = static_cast<double>(copy.shape.WidthInBytes * copy.shape.Height * copy.shape.Depth);
  return std::chrono::ceil<Nanos>(std::chrono::duration<double>(std::min(bytes / link, 1e9)));
}

bool perform(const Copy& copy) {
  if (is_empty(copy.shape)) return true;
  const auto sides = sides_of(copy.shape);
  if (!sides.first.valid || !sides.second.valid) return false;
  outside_lock([&] {
    for (size_t z = 0; z < copy.shape.Depth; ++z) {
      for (size_t y = 0; y < copy.shape.Height; ++y) {
        std::memmove(host(sides.second.row(y, z)), host(sides.first.row(y, z)), copy.shape.WidthInBytes);
      }
    }
  });
  return true;
}

Fill make_fill(const Fill& fill) {
  check((fill.elementSize == 1 || fill.elementSize == 2 || fill.elementSize == 4) && fill.dst % fill.elementSize == 0);
  check(fill.height <= 1 || fill.pitch >= fill.width * fill.elementSize);
  check(can_copy(fill.dst, extent_of(fill), Access::write));
  return fill;
}

bool perform(const Fill& fill) {
  if (!can_copy(fill.dst, extent_of(fill), Access::write)) return false;
  outside_lock([&] {
    for (size_t y = 0; fill.width && y < fill.height; ++y) {
      void* const row = host(fill.dst + y * fill.pitch);
      if (fill.elementSize == 1) std::memset(row, static_cast<int>(fill.value), fill.width);
      if (fill.elementSize == 2) std::fill_n(static_cast<uint16_t*>(row), fill.width, fill.value);
      if (fill.elementSize == 4) std::fill_n(static_cast<uint32_t*>(row), fill.width, fill.value);
    }
  });
  return true;
}

bool is_wait(const MemoryOperation& operation) {
  return operation.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 || operation.operation == CU_STREAM_MEM_OP_WAIT_VALUE_64;
}

MemoryOperation make_operation(const MemoryOperation& operation) {
  check(operation.operation >= CU_STREAM_MEM_OP_WAIT_VALUE_32 && operation.operation <= CU_STREAM_MEM_OP_BARRIER);
  if (const size_t width = width_of(operation)) {
    const auto& target = operation.waitValue;  // A write has the same layout.
    check(target.address % width == 0 && can_copy(target.address, width, Access::read));
    check(is_wait(operation) ? (target.flags & ~CU_STREAM_WAIT_VALUE_FLUSH) <= CU_STREAM_WAIT_VALUE_NOR
                             : target.flags == CU_STREAM_WRITE_VALUE_DEFAULT);
  }
  return operation;
}

bool try_perform(const MemoryOperation& operation, Context& context) {
  const size_t width = width_of(operation);
  if (width == 0) return true;
  if (!can_reach(context, operation.waitValue.address, width, is_wait(operation) ? Access::read : Access::write)) {
    context.fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return true;
  }
  return width == 4 ? operate(operation, operation.waitValue.value) : operate(operation, operation.waitValue.value64);
}

}  // namespace cugate::sim
