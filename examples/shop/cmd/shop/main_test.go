package main

import (
	"database/sql"
	"testing"

	_ "github.com/lib/pq"
)

func TestBestSeller(t *testing.T) {
	db, err := sql.Open("postgres", "postgres://postgres:test@db/postgres?sslmode=disable")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE orders (item text, count integer);
		INSERT INTO orders VALUES ('bolt', 3), ('nut', 5), ('bolt', 4)`)
	if err != nil {
		t.Fatal(err)
	}
	var item string
	if err := db.QueryRow(bestSeller).Scan(&item); err != nil || item != "bolt" {
		t.Errorf("got %q and the error %v, want bolt", item, err)
	}
}
