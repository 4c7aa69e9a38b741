"""The queries as Pathway's users would write them. Each takes the module and the tables."""

from typing import Any

# Nexmark's times are milliseconds here. Windows are found by arithmetic, so that no Python runs for
# each row.
WINDOW, SLIDE = 10_000, 2_000


def tpch_q1(pw: Any, tables: dict[str, Any]) -> Any:
    this, total, mean = pw.this, pw.reducers.sum, pw.reducers.avg
    net = this.l_extendedprice * (1 - this.l_discount)
    shipped = tables["lineitem"].filter(this.l_shipdate <= "1998-09-02")
    return shipped.groupby(this.l_returnflag, this.l_linestatus).reduce(
        this.l_returnflag,
        this.l_linestatus,
        sum_qty=total(this.l_quantity),
        sum_base_price=total(this.l_extendedprice),
        sum_disc_price=total(net),
        sum_charge=total(net * (1 + this.l_tax)),
        avg_qty=mean(this.l_quantity),
        avg_price=mean(this.l_extendedprice),
        avg_disc=mean(this.l_discount),
        count_order=pw.reducers.count(),
    )


def tpch_q3(pw: Any, tables: dict[str, Any]) -> Any:
    """Without the LIMIT, which is applied once, off the clock."""
    this, left, right = pw.this, pw.left, pw.right
    customers = tables["customer"].filter(this.c_mktsegment == "BUILDING")
    orders = tables["orders"].filter(this.o_orderdate < "1995-03-15")
    orders = orders.join(customers, left.o_custkey == right.c_custkey).select(
        left.o_orderkey, left.o_orderdate, left.o_shippriority
    )
    items = tables["lineitem"].filter(this.l_shipdate > "1995-03-15")
    joined = items.join(orders, left.l_orderkey == right.o_orderkey).select(
        left.l_orderkey,
        right.o_orderdate,
        right.o_shippriority,
        net=left.l_extendedprice * (1 - left.l_discount),
    )
    return joined.groupby(this.l_orderkey, this.o_orderdate, this.o_shippriority).reduce(
        l_orderkey=this.l_orderkey,
        revenue=pw.reducers.sum(this.net),
        o_orderdate=this.o_orderdate,
        o_shippriority=this.o_shippriority,
    )


def nexmark_q0(pw: Any, tables: dict[str, Any]) -> Any:
    return tables["bid"]


def nexmark_q1(pw: Any, tables: dict[str, Any]) -> Any:
    this = pw.this
    return tables["bid"].select(this.auction, this.bidder, this.at, euros=this.price * 0.908)


def nexmark_q2(pw: Any, tables: dict[str, Any]) -> Any:
    this = pw.this
    return tables["bid"].filter(this.auction % 123 == 0).select(this.auction, this.price)


def nexmark_q3(pw: Any, tables: dict[str, Any]) -> Any:
    this, left, right = pw.this, pw.left, pw.right
    is_local = (this.state == "OR") | (this.state == "ID") | (this.state == "CA")
    auctions, sellers = (
        tables["auction"].filter(this.category == 10),
        tables["person"].filter(is_local),
    )
    return auctions.join(sellers, left.seller == right.number).select(
        right.name, right.city, right.state, left.number
    )


def sales(pw: Any, tables: dict[str, Any]) -> Any:
    this, left, right = pw.this, pw.left, pw.right
    bids = tables["bid"].join(tables["auction"], left.auction == right.number)
    bids = bids.filter((left.at >= right.at) & (left.at <= right.expires))
    keys = (this.number, this.category, this.seller, this.expires)
    bids = bids.select(right.number, right.category, right.seller, right.expires, left.price)
    return bids.groupby(*keys).reduce(*keys, price=pw.reducers.max(this.price))


def nexmark_q4(pw: Any, tables: dict[str, Any]) -> Any:
    this = pw.this
    groups = sales(pw, tables).groupby(this.category)
    return groups.reduce(this.category, price=pw.reducers.avg(this.price))


def nexmark_q5(pw: Any, tables: dict[str, Any]) -> Any:
    this, left, right = pw.this, pw.left, pw.right
    starts = (this.at - this.at % SLIDE - back for back in range(0, WINDOW, SLIDE))
    bids = tables["bid"].select(this.auction, start=pw.make_tuple(*starts)).flatten(this.start)
    keys = (this.auction, this.start)
    counts = bids.groupby(*keys).reduce(*keys, bids=pw.reducers.count())
    most = counts.groupby(this.start).reduce(this.start, bids=pw.reducers.max(this.bids))
    hottest = counts.join(most, left.start == right.start, left.bids == right.bids)
    return hottest.select(left.start, left.auction, left.bids)


def nexmark_q6(pw: Any, tables: dict[str, Any]) -> Any:
    """It has no top-k, so Python runs for each seller that changes."""

    def mean(ordered: Any) -> float:
        return float(sum(price for _, _, price in ordered[-10:]) / len(ordered[-10:]))

    this = pw.this
    ordered = pw.reducers.sorted_tuple(pw.make_tuple(this.expires, this.number, this.price))
    sellers = sales(pw, tables).groupby(this.seller).reduce(this.seller, ordered=ordered)
    return sellers.select(this.seller, price=pw.apply(mean, this.ordered))


def tumbled(pw: Any, table: Any) -> Any:
    return table.with_columns(start=pw.this.at - pw.this.at % WINDOW)


def nexmark_q7(pw: Any, tables: dict[str, Any]) -> Any:
    this, left, right = pw.this, pw.left, pw.right
    bids = tumbled(pw, tables["bid"])
    most = bids.groupby(this.start).reduce(this.start, price=pw.reducers.max(this.price))
    highest = bids.join(most, left.start == right.start, left.price == right.price)
    return highest.select(left.auction, left.bidder, left.price, left.at)


def nexmark_q8(pw: Any, tables: dict[str, Any]) -> Any:
    this, left, right = pw.this, pw.left, pw.right
    keys = (this.seller, this.start)
    sellers = tumbled(pw, tables["auction"]).groupby(*keys).reduce(*keys)
    people = tumbled(pw, tables["person"])
    keen = people.join(sellers, left.number == right.seller, left.start == right.start)
    return keen.select(left.number, left.name, left.start)
