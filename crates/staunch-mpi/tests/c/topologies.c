/* Cartesian, graph and distributed-graph topologies.
 * run: -n 7
 */
#include "members.h"

#define WORLD MPI_COMM_WORLD
#define LIST(...) ((int[]){__VA_ARGS__})
#define HOLDS(list, ...) (memcmp(list, LIST(__VA_ARGS__), sizeof LIST(__VA_ARGS__)) == 0)

static int me;

static int kind_of(MPI_Comm comm)
{
    int kind = -1;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static void dimensions(void)
{
    int dims[] = {0, 3, 0, 0};
    CHECK(MPI_Dims_create(72, 4, dims) == MPI_SUCCESS && HOLDS(dims, 4, 3, 3, 2));
    EXPECT_CLASS(MPI_Dims_create(1, 0, NULL), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Dims_create(144, 4, dims), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Dims_create(7, 2, LIST(0, 3)), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Dims_create(7, 2, LIST(0, -1)), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Dims_create(0, 1, LIST(0)), MPI_ERR_ARG);
}

static void grids(void)
{
    int dims[2], periods[2], coords[2], from, to, rank;
    MPI_Comm original, grid, part;
    EXPECT_CLASS(MPI_Cart_create(WORLD, 2, LIST(2, 4), LIST(0, 0), 0, &grid), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Cart_create(WORLD, 2, LIST(-1, -1), LIST(0, 0), 0, &grid), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Cartdim_get(WORLD, &rank), MPI_ERR_TOPOLOGY);
    MPI_Cart_create(WORLD, 0, NULL, NULL, 0, &grid);
    EXPECT_COMM(grid, me ? NULL : "0", NULL);
    MPI_Cart_map(WORLD, 2, LIST(2, 3), LIST(0, 1), &rank);
    MPI_Cart_create(WORLD, 2, LIST(2, 3), LIST(0, 9), 1, &original);
    CHECK(rank == (me < 6 ? me : MPI_UNDEFINED) && (original == MPI_COMM_NULL) == (me == 6));
    if (me == 6)
        return;
    MPI_Comm_dup(original, &grid);
    MPI_Comm_free(&original);
    CHECK(kind_of(grid) == MPI_CART && MPI_Cart_get(grid, 2, dims, periods, coords) == MPI_SUCCESS);
    CHECK(HOLDS(dims, 2, 3) && HOLDS(periods, 0, 1) && HOLDS(coords, me / 3, me % 3));
    CHECK(MPI_Cart_coords(grid, 5, 2, coords) == MPI_SUCCESS && HOLDS(coords, 1, 2));
    CHECK(MPI_Cart_rank(grid, LIST(1, -1), &rank) == MPI_SUCCESS && rank == 5);
    MPI_Cart_shift(grid, 0, 1, &from, &to);
    CHECK(from == (me < 3 ? MPI_PROC_NULL : me - 3) && to == (me < 3 ? me + 3 : MPI_PROC_NULL));
    MPI_Cart_shift(grid, 1, -4, &from, &to);
    CHECK(from == me / 3 * 3 + (me + 1) % 3 && to == me / 3 * 3 + (me + 2) % 3);
    MPI_Cart_sub(grid, LIST(0, 1), &part);
    CHECK(MPI_Cart_get(part, 1, dims, periods, coords) == MPI_SUCCESS && *dims == 3 && *periods);
    EXPECT_COMM(part, me < 3 ? "012" : "345", NULL);
    MPI_Cart_sub(grid, LIST(0, 0), &part);
    CHECK(MPI_Cartdim_get(part, &rank) == MPI_SUCCESS && rank == 0);
    EXPECT_COMM(part, ((char[]){(char)('0' + me), 0}), NULL);
    MPI_Comm_split(grid, 0, 0, &part);
    CHECK(kind_of(part) == MPI_UNDEFINED);
    MPI_Comm_free(&part);

    EXPECT_CLASS(MPI_Cart_rank(grid, LIST(2, 0), &rank), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Cart_coords(grid, 6, 2, coords), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Cart_coords(grid, 0, 1, coords), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Cart_shift(grid, 2, 1, &from, &to), MPI_ERR_DIMS);
    EXPECT_CLASS(MPI_Graphdims_get(grid, &from, &to), MPI_ERR_TOPOLOGY);
    EXPECT_COMM(grid, "012345", NULL);
}

static void graphs(void)
{
    int index[3] = {0}, edges[5] = {0}, nodes, count;
    MPI_Comm graph;
    EXPECT_CLASS(MPI_Graph_create(WORLD, 8, index, edges, 0, &graph), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Graph_create(WORLD, 2, LIST(2, 1), edges, 0, &graph), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Graph_create(WORLD, 2, LIST(1, 2), LIST(1, 2), 0, &graph), MPI_ERR_RANK);
    CHECK(MPI_Graph_create(WORLD, 0, NULL, NULL, 0, &graph) == MPI_SUCCESS && graph == MPI_COMM_NULL);
    MPI_Graph_create(WORLD, 3, LIST(3, 3, 5), LIST(2, 0, 2, 0, 0), 0, &graph);
    if (me < 3) {
        CHECK(kind_of(graph) == MPI_GRAPH && MPI_Graphdims_get(graph, &nodes, &count) == MPI_SUCCESS);
        CHECK(nodes == 3 && count == 5 && MPI_Graph_get(graph, 3, 5, index, edges) == MPI_SUCCESS);
        CHECK(HOLDS(index, 3, 3, 5) && HOLDS(edges, 2, 0, 2, 0, 0));
        CHECK(MPI_Graph_neighbors_count(graph, 1, &count) == MPI_SUCCESS && count == 0);
        CHECK(MPI_Graph_neighbors(graph, 0, 2, index) == MPI_SUCCESS && HOLDS(index, 2, 0, 5));
        EXPECT_CLASS(MPI_Graph_neighbors_count(graph, 3, &count), MPI_ERR_RANK);
    }
    EXPECT_COMM(graph, me < 3 ? "012" : NULL, NULL);
}

static void distributed_graphs(void)
{
    int next = (me + 1) % 7, previous = (me + 6) % 7, ins, outs, weighted;
    int sources[2], destinations[2], in_weights[2] = {-1, -1}, out_weights[2] = {-1, -1};
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(WORLD, 2, LIST(previous, me), MPI_UNWEIGHTED, 2, LIST(me, next), MPI_UNWEIGHTED,
        MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    MPI_Dist_graph_neighbors(graph, 2, sources, in_weights, 2, destinations, MPI_UNWEIGHTED);
    CHECK(kind_of(graph) == MPI_DIST_GRAPH && ins == 2 && outs == 2 && !weighted && HOLDS(in_weights, -1, -1));
    CHECK(HOLDS(sources, previous, me) && HOLDS(destinations, me, next));
    EXPECT_COMM(graph, "0123456", NULL);

    /* Rank 3 alone describes a ring in which each edge is doubled. */
    int starts[7], degrees[7], ends[14], weights[14];
    for (int edge = 0; edge < 14; edge++) {
        starts[edge / 2] = edge / 2;
        degrees[edge / 2] = 2;
        ends[edge] = (edge / 2 + 1) % 7;
        weights[edge] = edge;
    }
    MPI_Dist_graph_create(WORLD, me == 3 ? 7 : 0, starts, degrees, ends, me == 3 ? weights : MPI_WEIGHTS_EMPTY,
        MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &ins, &outs, &weighted);
    MPI_Dist_graph_neighbors(graph, 2, sources, in_weights, 2, destinations, out_weights);
    CHECK(ins == 2 && outs == 2 && weighted && HOLDS(sources, previous, previous) && HOLDS(destinations, next, next));
    CHECK(HOLDS(in_weights, 2 * previous, 2 * previous + 1) && HOLDS(out_weights, 2 * me, 2 * me + 1));
    EXPECT_CLASS(MPI_Dist_graph_neighbors(graph, 2, sources, MPI_WEIGHTS_EMPTY, 0, NULL, NULL), MPI_ERR_ARG);
    EXPECT_COMM(graph, "0123456", NULL);

    EXPECT_CLASS(MPI_Dist_graph_create(WORLD, 1, &me, LIST(1), LIST(7), LIST(1), MPI_INFO_NULL, 0, &graph), MPI_ERR_RANK);
    EXPECT_CLASS(MPI_Dist_graph_create(WORLD, 1, &me, LIST(-1), &me, LIST(1), MPI_INFO_NULL, 0, &graph), MPI_ERR_ARG);
    EXPECT_CLASS(MPI_Dist_graph_create(WORLD, 1, &me, LIST(1), &me, LIST(-1), MPI_INFO_NULL, 0, &graph), MPI_ERR_ARG);
}

int main(void)
{
    me = start_returning(MPI_THREAD_SINGLE);
    dimensions();
    grids();
    graphs();
    distributed_graphs();
    return MPI_Finalize();
}
