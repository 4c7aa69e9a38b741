-- q0: every bid
SELECT * FROM bid;
-- q1: prices in another currency
SELECT auction, bidder, at, price * 0.908 AS euros FROM bid;
-- q2: the bids on a few auctions
SELECT auction, price FROM bid WHERE auction % 123 = 0;
-- q3: who sells in one category, in three states
SELECT name, city, state, auction.number FROM auction JOIN person ON seller = person.number
WHERE category = 10 AND state IN ('OR', 'ID', 'CA');
-- q4: the mean winning price of each category
SELECT category, avg(price) FROM (
    SELECT category, max(price) AS price FROM auction a JOIN bid b ON b.auction = a.number
    WHERE b.at BETWEEN a.at AND a.expires GROUP BY a.number, category
) sales GROUP BY category;
-- q5: the auctions with most bids in each sliding window
SELECT window_start, auction, bids FROM (
    SELECT *, rank() OVER (PARTITION BY window_start ORDER BY bids DESC) AS place FROM (
        SELECT window_start, auction, count(*) AS bids FROM HOP(bid, at, '2 s', '10 s') GROUP BY 1, 2
    ) counts
) ranked WHERE place <= 1;
-- q6: the mean winning price of each seller's last ten auctions
SELECT seller, avg(price) FROM (
    SELECT *, row_number() OVER (PARTITION BY seller ORDER BY expires DESC, number DESC) AS place FROM (
        SELECT number, seller, expires, max(price) AS price FROM auction a JOIN bid b ON b.auction = a.number
        WHERE b.at BETWEEN a.at AND a.expires GROUP BY 1, 2, 3
    ) sales
) ranked WHERE place <= 10 GROUP BY seller;
-- q7: the highest bids of each window
SELECT auction, bidder, price, at FROM TUMBLE(bid, at, '10 s') bids JOIN (
    SELECT window_start, max(price) AS price FROM TUMBLE(bid, at, '10 s') GROUP BY 1
) highest USING (window_start, price);
-- q8: who opened an auction in the window in which they joined
SELECT number, name, window_start FROM TUMBLE(person, at, '10 s') people JOIN (
    SELECT DISTINCT seller AS number, window_start FROM TUMBLE(auction, at, '10 s')
) sellers USING (number, window_start);
