// The common part of cooperative groups: blocks, tiles of up to a warp, coalesced groups, reductions and scans.
#pragma once

namespace cooperative_groups {

struct thread_block {
    static void sync(int line = __builtin_LINE()) { __syncthreads(line); }
    static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
    static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned size() { return num_threads(); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
};

struct grid_group {
    static void sync() { harness_unsupported("a grid-wide barrier"); }
    static size_t block_rank() { return (size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static size_t num_blocks() { return size_t(gridDim.x) * gridDim.y * gridDim.z; }
    static size_t thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static size_t num_threads() { return num_blocks() * thread_block::size(); }
    static size_t size() { return num_threads(); }
};

// Any set of lanes of one warp. A thread's rank is its place among them.
class coalesced_group {
    unsigned group_rank, groups;

public:
    unsigned mask;
    explicit coalesced_group(unsigned mask, unsigned rank = 0, unsigned groups = 1) : group_rank(rank), groups(groups), mask(mask) {}
    int lane_of(unsigned rank) const {
        unsigned rest = mask;
        while (rank--) rest &= rest - 1;
        return __builtin_ctz(rest);
    }
    unsigned by_rank(unsigned lanes) const {
        unsigned ranks = 0;
        for (unsigned rank = 0; rank < size(); ++rank) ranks |= (lanes >> lane_of(rank) & 1) << rank;
        return ranks;
    }
    void sync() const { __syncwarp(mask); }
    unsigned size() const { return __popc(mask); }
    unsigned num_threads() const { return size(); }
    unsigned thread_rank() const { return __popc(mask & ((1u << harness_lane()) - 1)); }
    unsigned meta_group_rank() const { return group_rank; }
    unsigned meta_group_size() const { return groups; }
    template <class T> T shfl(T value, unsigned rank) const { return __shfl_sync(mask, value, lane_of(rank % size())); }
    template <class T> T shfl_down(T value, unsigned n) const { return shfl(value, thread_rank() + (thread_rank() + n < size() ? n : 0)); }
    template <class T> T shfl_up(T value, unsigned n) const { return shfl(value, thread_rank() - (thread_rank() >= n ? n : 0)); }
    template <class T> T shfl_xor(T value, unsigned flip) const { return shfl(value, thread_rank() ^ flip); }
    template <class T> unsigned match_any(T value) const { return by_rank(__match_any_sync(mask, value)); }
    unsigned ballot(int predicate) const { return by_rank(__ballot_sync(mask, predicate)); }
    int any(int predicate) const { return __any_sync(mask, predicate); }
    int all(int predicate) const { return __all_sync(mask, predicate); }
};

template <class Parent> inline coalesced_group tiled_partition(const Parent& parent, unsigned size) {
    if (size > 32) harness_unsupported("a cooperative-groups tile wider than a warp");
    unsigned mask = ~0u >> (32 - size) << (harness_lane() & -size);
    return coalesced_group(mask, parent.thread_rank() / size, (parent.size() + size - 1) / size);
}

template <unsigned N, class Parent = void> struct thread_block_tile : coalesced_group {
    thread_block_tile(const coalesced_group& lanes) : coalesced_group(lanes) {}
    static constexpr unsigned size() { return N; }
    static constexpr unsigned num_threads() { return N; }
};
template <unsigned N, class Parent> inline thread_block_tile<N> tiled_partition(const Parent& parent) { return tiled_partition(parent, N); }

// A block or a set of lanes, decided at run time.
class thread_group {
    coalesced_group lanes;

public:
    thread_group(thread_block) : lanes(0) {}
    thread_group(const coalesced_group& lanes) : lanes(lanes) {}
    void sync(int line = __builtin_LINE()) const { lanes.mask ? lanes.sync() : __syncthreads(line); }
    unsigned size() const { return lanes.mask ? lanes.size() : thread_block::size(); }
    unsigned num_threads() const { return size(); }
    unsigned thread_rank() const { return lanes.mask ? lanes.thread_rank() : thread_block::thread_rank(); }
};

inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
inline coalesced_group coalesced_threads(int line = __builtin_LINE()) { return coalesced_group(__activemask(line)); }
inline void sync(const thread_group& group, int line = __builtin_LINE()) { group.sync(line); }
inline void sync(const grid_group& grid) { grid.sync(); }

#define HARNESS_OPERATOR(name, result) template <class T> struct name { T operator()(T a, T b) const { return result; } };
HARNESS_OPERATOR(plus, a + b) HARNESS_OPERATOR(less, b < a ? b : a) HARNESS_OPERATOR(greater, a < b ? b : a)
HARNESS_OPERATOR(bit_and, a & b) HARNESS_OPERATOR(bit_or, a | b) HARNESS_OPERATOR(bit_xor, a ^ b)

template <class T, class Op> inline T reduce(const coalesced_group& group, T value, Op op) { return harness_fold(group.mask, value, op); }
template <class T, class Op = plus<T>> inline T inclusive_scan(const coalesced_group& group, T value, Op op = {}) {
    return harness_fold(group.mask, value, op, harness_lane());
}
template <class T, class Op = plus<T>> inline T exclusive_scan(const coalesced_group& group, T value, Op op = {}) {
    T before = group.shfl_up(inclusive_scan(group, value, op), 1);
    return group.thread_rank() ? before : T{};
}

}  // namespace cooperative_groups
