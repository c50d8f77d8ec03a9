// Shop prints the query that finds its best-selling item.
package main

import "fmt"

const bestSeller = "SELECT item FROM orders GROUP BY item ORDER BY sum(count) DESC LIMIT 1"

func main() {
	fmt.Println(bestSeller)
}
